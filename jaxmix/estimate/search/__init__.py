"""The search for the highest maximum of any objective."""

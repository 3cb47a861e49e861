"""Comparing fits to the same rows."""

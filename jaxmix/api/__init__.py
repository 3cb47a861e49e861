"""The calls that users make. They only delegate."""

"""Which effects each row has, and what it multiplies them by."""

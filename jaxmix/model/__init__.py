"""A regression as arrays and parameters: together they give each row its law."""

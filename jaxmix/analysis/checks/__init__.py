"""Checking a fit against simulations from itself."""

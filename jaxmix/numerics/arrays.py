"""The type of a model's arrays."""

from typing import Any

# NumPy arrays as a formula makes them, and JAX arrays inside a transformation.
Numbers = Any

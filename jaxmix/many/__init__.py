"""Many responses on one design: their fits, and tests that share what they know of the dispersion."""

"""Ways to integrate the random effects out of a likelihood."""

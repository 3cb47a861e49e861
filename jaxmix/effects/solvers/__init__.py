"""Ways to factor the curvature of all the effects."""

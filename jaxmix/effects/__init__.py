"""Random effects, whatever the law: their terms, their covariances, and solvers for them."""

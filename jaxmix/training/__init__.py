"""Training any Equinox module by minibatches."""

"""From a design to an estimate with its covariance."""

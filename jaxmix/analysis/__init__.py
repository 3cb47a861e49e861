"""What follows from a design and an estimate."""

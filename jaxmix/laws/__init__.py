"""Count laws as Equinox modules, one file a law."""

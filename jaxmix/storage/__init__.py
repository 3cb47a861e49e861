"""Fits in files: one archive of JSON and arrays, from which no code is ever run."""

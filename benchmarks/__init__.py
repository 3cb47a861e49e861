"""Timings beside peers. Run them with `python -m benchmarks`."""

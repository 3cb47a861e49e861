"""Figures, drawn from plain arrays and tables. Only they need matplotlib."""

"""How the effects of one level vary together. Only these files know what the entries mean."""

"""Special functions, tables, quadrature and samplers. Nothing here knows of a model."""

"""From arrays to a PyMC model: containers, whitened variables, observed variables and compiled kernels."""

"""The priors as PyMC distributions."""

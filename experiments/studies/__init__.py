"""Simulation studies: many replications of simulate, fit and measure, saved as they finish."""

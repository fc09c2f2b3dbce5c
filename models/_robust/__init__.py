"""Honest intervals under a wrong model: the robust variance of θ̂, and posteriors that are calibrated to it."""

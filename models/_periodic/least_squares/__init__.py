"""Generalised least squares for θ and a Fourier series."""

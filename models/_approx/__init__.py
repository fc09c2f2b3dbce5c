"""Where the posterior lies, found in NumPy before any sampling."""

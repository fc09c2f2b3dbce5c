"""The efficient and robust Gaussians of any PyMC model, or of any sampler's draws."""

"""The comparison of θ's posterior with the efficient Gaussian."""

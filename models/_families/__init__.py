"""The log-likelihoods of the terms' sum that several models share."""

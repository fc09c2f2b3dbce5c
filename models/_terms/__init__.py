"""The terms of a model: blocks of coefficients, each with its prior and its design."""

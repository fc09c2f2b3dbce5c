"""The calibrated model of curves: what the residuals say about the noise, and how θ's posterior follows that."""

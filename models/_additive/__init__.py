"""Regressions whose linear predictor is a sum of any terms."""

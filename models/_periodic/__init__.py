"""What the models of a noisy periodic curve share: `symmetry`, `alignment` and `period`."""

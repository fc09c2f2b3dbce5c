"""From users' frames, formulas and arrays to checked numbers."""

"""The numerics behind the concentration function: small balls and approximation, in L² and in sup norm."""

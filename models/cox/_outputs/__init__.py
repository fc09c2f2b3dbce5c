"""What is read from a Cox fit: curves, summaries, contrasts and checks."""

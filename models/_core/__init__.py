"""The pieces that every model shares."""

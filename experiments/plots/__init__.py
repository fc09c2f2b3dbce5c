"""Figures, one to a file. They draw finished results."""

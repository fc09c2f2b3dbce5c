"""Cox's likelihood: for each row, summed by a kernel, and expanded for Newton's method."""

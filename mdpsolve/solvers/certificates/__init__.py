"""Bounds on each value's own error, proven from the answer alone."""

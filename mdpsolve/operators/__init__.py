"""Bellman operators: all that a solver sees of a model."""

"""A backup as a chain of small stages, each applied along a few axes of a dense array."""

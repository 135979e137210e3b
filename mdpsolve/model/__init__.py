"""A process, the question asked of it, and the answer."""

"""From a model to a certified solution, or to a learned one."""

"""From a rule spec to a chain of stages, for models that are solved without their matrix."""

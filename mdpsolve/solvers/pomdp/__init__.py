"""Partially observable models: an MDP over beliefs, solved between two proven bounds."""

"""Errors, files and signals: what every layer needs."""

"""Arithmetic that knows nothing of regression."""

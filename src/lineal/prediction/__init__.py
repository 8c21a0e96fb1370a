"""A result applied to new tables."""

"""Kinds of standard error, for any loss."""

"""Weighted cross-products of shifted [1 X y]: all that a fit needs to know of its rows."""

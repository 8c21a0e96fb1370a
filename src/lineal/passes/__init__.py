"""Mapping a function over blocks of rows and merging the results in a fixed order."""

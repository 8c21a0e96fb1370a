"""The model file: each key, its type and its shape.

The keys here are the format. Renaming a field of the program changes only the name beside its key,
while any other change needs a new version and a step in `migrations`.
"""

"""Pure functions from moments to coefficients."""

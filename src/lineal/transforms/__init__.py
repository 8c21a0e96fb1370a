"""Changes to the rows that a fit learns first, such as absorbing factors."""

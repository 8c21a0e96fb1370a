"""From a formula and a table to the rows of a regression."""

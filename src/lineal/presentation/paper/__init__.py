"""The table in a paper: models side by side."""

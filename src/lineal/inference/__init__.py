"""What can be said of a solution: tests, intervals and measures of fit."""

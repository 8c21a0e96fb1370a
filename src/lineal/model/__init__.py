"""A fitted model: what it shows, predicts and saves."""

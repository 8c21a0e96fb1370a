"""The search for the terms of the automatic model. Its result is an ordinary formula."""

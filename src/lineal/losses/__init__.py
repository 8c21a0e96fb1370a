"""What a fit minimises. Each loss gives its minimum, its scores and its own errors."""

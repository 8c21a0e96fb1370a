"""What the training rows say about a fit: diagnostics, and the findings drawn from them."""

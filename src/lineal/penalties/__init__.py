"""What is added to the loss, and how the sum is minimised from moments."""

"""Tables whose cells are text as people typed or exported it."""

"""Pictures of a model, and the page that gathers them. Importing these loads matplotlib."""

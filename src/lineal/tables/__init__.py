"""Arrays, frames and files as replayable sequences of row blocks."""

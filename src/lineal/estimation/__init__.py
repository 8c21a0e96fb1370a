"""Fits that compose a transform, a penalty, a loss and a kind of error."""

"""Which submissions share code."""

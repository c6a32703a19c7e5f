"""Graders for one family of take-homes each. The core does not import them."""

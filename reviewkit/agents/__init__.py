"""Optional: whatever talks to a model. The core does not import it."""

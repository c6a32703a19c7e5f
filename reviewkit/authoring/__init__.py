"""For a packet's author: `packet new`, `try` and `check`."""

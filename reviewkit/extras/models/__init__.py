"""Talking to a language model: the wire formats, the client and the relay."""

"""The four forms of `packet new`: a function, a command, a file of predictions, and a document."""

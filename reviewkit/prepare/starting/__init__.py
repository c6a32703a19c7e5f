"""How a submission says that it is built and started. Its files are read, and none is run."""

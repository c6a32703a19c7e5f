"""Finding out why a submission fails: running it on any input, from a notebook."""

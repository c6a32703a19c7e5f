"""Files in, a Submission out: dependencies, builds, images and the start command."""

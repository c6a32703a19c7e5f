"""Third-party packages: what a submission declares, and installing it without running any of it."""

"""Run one command under limits, and report what it did."""

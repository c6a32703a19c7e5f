"""Keeping a cohort right: correcting, checking and deleting."""

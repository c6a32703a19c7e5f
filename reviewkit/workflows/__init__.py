"""Whole jobs: grade, publish, verify, amend, forget, bench and demo."""

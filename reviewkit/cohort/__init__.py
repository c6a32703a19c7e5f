"""The cohort folder: intake, results and reviews."""

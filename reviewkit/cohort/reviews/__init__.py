"""What people add to a cohort, and the standings that follow from it."""

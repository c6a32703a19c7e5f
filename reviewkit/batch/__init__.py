"""Grading in bulk: one candidate's steps, the papermill engine, executors and publishing."""

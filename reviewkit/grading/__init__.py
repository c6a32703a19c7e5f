"""A Submission in, a Judgement out: running checks, blame and examples."""

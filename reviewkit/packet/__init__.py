"""A take-home: its manifest, rubric, cases and hand-out."""

"""Coding agents' logs as evidence: read into steps, replayed over the hand-out, and shown."""

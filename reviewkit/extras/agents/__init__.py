"""What uses a model for the team: `bench`, the judge, drafts and live runs."""

"""Loaders, statistics and pages. They read results and reviews, and never a hidden case."""

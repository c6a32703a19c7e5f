"""Optional: which submissions share code. The core reaches it only through `cohort.similar`."""

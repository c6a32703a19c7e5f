"""Bytes in, trees out: folders, archives, git and rosters. It knows no cohort."""

"""Credentials in what a candidate's own runs left behind."""

from pathlib import PurePosixPath

from reviewkit.graders.submission import Submission
from reviewkit.leaks import find_credentials


def hold_for_keys_in(submission: Submission, *patterns: str) -> None:
    """Hold the verdict if a submitted file that matches, such as `report.json` in any folder, holds a key."""
    matching = (name for name in submission.files if any(map(PurePosixPath(name).match, patterns)))
    if any(find_credentials(submission.text(name)) for name in matching):
        submission.hold_for_credential()

"""Scans of submitted text: credentials that a run left behind, and npm's version ranges."""

import re
from pathlib import PurePosixPath

from reviewkit.graders.submission import Submission
from reviewkit.leaks import find_credentials


def hold_for_keys_in(submission: Submission, *patterns: str) -> None:
    """Hold the verdict if a submitted file that matches, such as `report.json` in any folder, holds a key."""
    matching = (name for name in submission.files if any(map(PurePosixPath(name).match, patterns)))
    if any(find_credentials(submission.text(name)) for name in matching):
        submission.hold_for_credential()


def range_admits(npm_range: str, major: int) -> bool:
    """Whether some release of `major` is in an npm range. Text that is no range excludes nothing."""
    from semantic_version import NpmSpec, Version

    # npm allows spaces after an operator and a "v" before a number, and the library does not.
    tidy = re.sub(r"([<>=~^])\s+", r"\1", " ".join(npm_range.replace("~>", "~").split()))
    tidy = re.sub(r"(?<![\w-])v(?=\d)", "", tidy)
    try:
        spec = NpmSpec(tidy or "*")
    except (ValueError, AttributeError):
        return True
    # A range can only start to admit releases at, or just after, a number that it names.
    named = {0, *(int(number) + step for number in re.findall(r"\d{1,9}", tidy)[:60] for step in (0, 1))}
    return any(Version(major=major, minor=minor, patch=patch) in spec for minor in named for patch in named)

"""A repository's commit log, without its authors."""

import re
from datetime import UTC, datetime

from reviewkit.records import Model

MOST_COMMITS = 200
LOG_FORMAT = "%at%n%an%n%s"
_LONGEST_SUBJECT = 2000
# git and the forges write these themselves, with the owner's account in them.
_ACCOUNT = re.compile(r"^(Merge pull request #\d+ from |Merge (?:remote-tracking )?branch '.*' of )\S+")


class Commit(Model):
    subject: str
    time: datetime
    """In UTC, since a time zone tells where someone lives."""


def parse_log(output: bytes) -> tuple[Commit, ...]:
    """From `git log -z` in `LOG_FORMAT`. The authors are read only to take them out of the subjects."""
    entries = re.findall(r"(?:^|\0)(\d{1,10})\n(.*)\n([^\0]*)", output.decode(errors="replace"))
    names = sorted({name for _, name, _ in entries if 2 < len(name) < 100}, key=len, reverse=True)
    authors = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, names)) or '(?!)'})(?!\w)")
    return tuple(
        Commit(
            subject=authors.sub("[name]", _ACCOUNT.sub(r"\1[name]", subject[:_LONGEST_SUBJECT])),
            time=datetime.fromtimestamp(int(seconds), UTC),
        )
        for seconds, _, subject in entries
    )

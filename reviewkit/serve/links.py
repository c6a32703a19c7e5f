"""Personal links. Each person's token is one file, so that it outlasts the server and can be withdrawn."""

import re
import secrets
from pathlib import Path

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.events import person_key
from reviewkit.errors import InputError
from reviewkit.files import write_atomic
from reviewkit.pins import digest_json


def token_path(cohort: Cohort, name: str) -> Path:
    """In `sealed/`, or else in the user's own folder: a copy of the cohort must never carry a token."""
    if cohort.has_sealed:
        folder = cohort.layout.links
    else:
        from platformdirs import user_state_path

        folder = user_state_path("reviewkit") / "links" / digest_json(cohort.path.as_uri())[:32]
    return folder / digest_json(person_key(name))[:32]


def read_token(path: Path) -> str | None:
    """None if the link is withdrawn, or its file is damaged."""
    try:
        text = path.read_text(encoding="ascii", errors="replace")
    except OSError:
        return None
    return text if re.fullmatch("[0-9a-f]{48}", text) else None


def issue_token(path: Path) -> str:
    """The token that is stored there, or a new one."""
    if token := read_token(path):
        return token
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomic(path, token := secrets.token_hex(24))
    path.chmod(0o600)
    return token


def withdraw_link(cohort: CohortLike, name: str) -> None:
    """End a person's link at once, on a running server too. `cohort` is the first that `serve` was given."""
    opened = Cohort.open(cohort)
    try:
        token_path(opened, name).unlink()
    except FileNotFoundError:
        step = "Give the name, and the first cohort, as `reviewkit serve` was given them."
        raise InputError(f"{name} has no link to {opened.name}.", step) from None

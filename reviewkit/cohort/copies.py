"""Whom a reviewer's copy was made for."""

import json

from reviewkit.cohort.cohort import Cohort
from reviewkit.errors import InputError
from reviewkit.files import decode, write_atomic
from reviewkit.records import Record


class CopyOwner(Record):
    """It lies among a copy's reviews, so that it comes back with them."""

    reviewer: str
    signature: str = ""


def owner_record(cohort: Cohort, reviewer: str) -> str:
    """The record for a new copy. Only the lead's cohort can sign one, and it notes that it has."""
    owner = CopyOwner(reviewer=reviewer)
    if not cohort.has_sealed:
        own = CopyOwner.load_if_whole(cohort.layout.copy_owner)
        return (own if own and own.reviewer == reviewer else owner).to_text()
    write_atomic(cohort.layout.copies_are_signed, "")
    return cohort.sealed.signed(owner)


def owner_in(cohort: Cohort, record: bytes) -> str | None:
    """The reviewer that a copy's record names. None if it is damaged or, where `sealed/` can tell, edited."""
    try:
        document = json.loads(decode(record))
        owner = CopyOwner.parse(document, "")
    except (ValueError, RecursionError, InputError):
        return None
    return owner.reviewer if not cohort.has_sealed or cohort.sealed.has_signed(document) else None

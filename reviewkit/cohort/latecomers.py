"""Masking the names of people who were added after others' work had been masked."""

import contextlib
from collections.abc import Collection
from typing import Any

from reviewkit.cohort.candidates import Candidate
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.masking import SHOWN, find_emails, shown_text
from reviewkit.cohort.names import Names
from reviewkit.cohort.results import Result
from reviewkit.errors import PinError
from reviewkit.files import as_text, read_tree, remove, write_atomic
from reviewkit.grading.excerpts import map_strings
from reviewkit.leaks import Span, as_read, mask, strings_in
from reviewkit.notebooks import read_notebook
from reviewkit.records import json_text

_NOT_QUOTING = ("candidate", "pins", "files", "signature")
"""Any other part of a result may hold a candidate's words."""


def mask_latecomers(cohort: Cohort, added: Collection[str]) -> None:
    """Mask these people in what is stored of the others. Call it under the cohort's lock."""
    if not added or not (others := sorted(set(cohort.ids()).difference(added))):
        return
    people = {each: person for each in added if (person := cohort.sealed.person(each))}
    names = Names(people, cohort.sealed.materials.vocabulary)
    emails = {person.email.casefold() for person in people.values()}

    def find(text: str) -> list[Span]:
        return [*names.whole(text), *find_emails(text, emails)]

    def masked(data: Any) -> Any:
        is_named = find("\n|||\n".join(strings_in(data)))
        return map_strings(data, lambda text: mask(text, find(text))) if is_named else data

    for other in map(cohort.candidate, others):
        trees = {
            each.digest: read_tree(cohort.layout.attempt(other.id, each.digest)) for each in other.attempts
        }
        files = (file for tree in trees.values() for file in tree.items())
        in_files = any(
            find(f"{name} ||| {(shown_text(name, data) or '')[: SHOWN + 200]}") for name, data in files
        )
        if in_files:
            cohort.store_masks(other.id)
        with contextlib.suppress(PinError):  # What is damaged is not shown, and grading writes it again.
            record = other.to_data()
            choices = [each | {"reason": masked(each["reason"])} for each in record["choices"]]
            if (words := record | {"attempts": masked(record["attempts"]), "choices": choices}) != record:
                cohort.save_candidate(Candidate.parse(words, other.id))
            if result := cohort.result(other.id):
                data = result.to_data()
                fresh = Result.parse(
                    data | masked({key: data[key] for key in data if key not in _NOT_QUOTING}), other.id
                )
                if in_files and result.files and (tree := trees.get(result.pins.submission)):
                    fresh = fresh.replace(files=cohort.sealed.file_masks(other.id, tree))
                if fresh != result:
                    cohort.save_result(fresh)
        with contextlib.suppress(OSError, ValueError):
            notebook = read_notebook(cohort.layout.notebook(other.id).read_bytes())
            if (shown := masked(notebook)) != notebook:
                write_atomic(cohort.layout.notebook(other.id), json_text(shown))
        # The text of a PDF or a Word file is known only from the page, which is made again if it is missing.
        page, parts = cohort.layout.page(other.id), cohort.layout.page_files(other.id)
        published = [page.read_bytes(), *read_tree(parts).values()] if page.exists() else []
        if any(find(as_read(as_text(data) or "")) for data in published):
            remove(page)
            remove(parts)

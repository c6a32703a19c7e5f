"""Hidden labels, to score a file of predictions against."""

import itertools
import math
import re
import statistics
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from reviewkit.errors import InputError
from reviewkit.files import StrPath, read_given, table_text, to_bytes
from reviewkit.graders.findings import Evidence, Failure, Note, Sentence, Unproved, require
from reviewkit.graders.metrics import Score, definition_of, metric_named, score
from reviewkit.graders.notebook_runs import run_notebook
from reviewkit.graders.predictions import Columns, OtherNames, as_number, class_name, name_some, table_with
from reviewkit.graders.submission import Submission
from reviewkit.records import suggest
from reviewkit.tables import UNREADABLE, BadTable, Table

_USUAL_POSITIVES = {"1": {"0", "-1"}, "true": {"false"}, "yes": {"no"}, "positive": {"negative"}}
_NO_FILE = Sentence("The file of predictions is missing.")
_NOT_WRITTEN = Sentence("The notebook ran, and did not write the predictions.")
_NOT_REPRODUCED = Sentence("The notebook makes other predictions than those that were sent.")
_NO_KNOWN_CLASS = "No prediction is one of the classes."
_NO_KNOWN_ITEM = "No ranked item is relevant to any row."
_OTHER_LETTERS = "No word with an accent or in another script is one of the labels'."
_OTHER_WORDS = "The file may use other words for them than the hand-out does."
_ALL_RIGHT = "Every prediction equals its hidden label. Check how they were made."


class Labels:
    """A sealed CSV file of ids and right answers. It is read by the grader, and enters no sandbox.

    The columns are by default `id` or else the first, and `label` or else the last. Where a metric has a
    `positive` class, it is by default 1, true or yes, and otherwise the rarer one.
    """

    def __init__(
        self,
        path: StrPath,
        metric: str,
        *,
        id: str | None = None,
        column: str | None = None,
        positive: str | int | None = None,
    ) -> None:
        self.path, self.metric = Path(path), metric_named(metric)
        self._definition = definition_of(self.metric)
        self._kind = "class" if self._definition.has_positive else self._definition.predicts
        try:
            text = table_text(read_given(path))
            self._table = table_with(text, list(filter(None, [id, column])))
            header = self.header
            by_name = {name.casefold(): name for name in header}
            id = id or by_name.get("id", header[0])
            column = column or by_name.get("label", [name for name in header if name != id][-1])
            as_written = Columns(id, column, self._kind, any_case=False).read(text)
        except BadTable as fault:
            raise InputError(f"{path}: {fault}", "Correct it and try again.") from None
        spellings = {value for value in as_written.values() if isinstance(value, str)}
        any_case = len(spellings) == len({name.casefold() for name in spellings})
        self._truth = (
            {key: value.casefold() for key, value in as_written.items()}
            if spellings and any_case
            else as_written
        )
        self.classes: list[str] = sorted(set(self._truth.values())) if self._kind == "class" else []
        self._check(column)
        self.columns = self._describe(id, column, any_case)
        self.positive = self._positive(positive) if self._definition.has_positive else None

    def __repr__(self) -> str:
        return f"<Labels: {len(self._truth)} rows, scored by {self.metric}>"

    @property
    def header(self) -> list[str]:
        """The names of all of the file's columns."""
        return [name for name in self._table.header if name]

    def two_columns(self) -> Table:
        """The ids and the labels as they are written, without the file's other columns."""
        names = [name.casefold() for name in self._table.header]
        places = [names.index(name.casefold()) for name in (self.columns.id, self.columns.value)]
        rows = {line: [row[at] for at in places] for line, row in self._table.rows.items()}
        return self._table._replace(header=[self.columns.id, self.columns.value], rows=rows)

    @property
    def ids(self) -> list[str]:
        """Sorted, since the file's own order may follow the labels."""
        return sorted(self._truth, key=lambda key: (len(key), key))

    @property
    def words(self) -> set[str]:
        """The classes or the ranked items that predictions are made of."""
        return set(itertools.chain(*self._truth.values()) if self._kind == "ranking" else self.classes)

    def summary(self) -> str:
        """How many labels there are, and the rarest classes, among which a misspelt one stands out."""
        if not self.classes:
            return f"{len(self._truth)} labels"
        counts = Counter(self._truth.values()).most_common()[::-1]
        rarest = name_some([f"{name[:60]!r} ({count})" for name, count in counts])
        return f"{len(self._truth)} labels in {len(counts)} classes: {rarest}"

    def baseline(self) -> float:
        """What always predicting the mean scores, where a prediction is a number."""
        truth = [each == self.positive if self.positive else each for each in self._truth.values()]
        return self._score(dict.fromkeys(self._truth, statistics.fmean(truth))).value

    def score(self, data: bytes | str) -> Score:
        """Score a table of predictions. A fault in it fails the case."""
        return self._score(self._read(data, names_in_reason=False))

    def measure(self, submission: Submission, file: str | None = None) -> None:
        """Measure a submitted file, by default the entry file. A public case's report names its faults."""
        name, predicted = self._submitted(submission, file)
        submission.show(Evidence(title="The predictions, counted", table=self._counts(predicted)))
        if predicted == self._truth:
            submission.lead(_ALL_RIGHT, name)
        submission.measure(*self._score(predicted))

    def reproduce(
        self,
        submission: Submission,
        notebook: str | None = None,
        file: str | None = None,
        agreement: float = 1,
    ) -> None:
        """Fail the case unless the notebook, run without the submitted predictions, writes the same again.

        `agreement` is the share of rows that must be equal, for models that cannot be seeded.
        """
        name, sent = self._submitted(submission, file)
        run = run_notebook(submission, notebook, without=[name])
        leaf = PurePosixPath(name).name.removesuffix(".gz")
        written = [path for path in run.written if PurePosixPath(path).name.removesuffix(".gz") == leaf]
        require(written, _NOT_WRITTEN, expected=name, got=sorted(run.written))
        made = self._read(run.written[name if name in written else written[0]], names_in_reason=False)
        differing = [repr(key) for key in self.ids if not _same(made[key], sent[key])]
        detail = Note(f"{len(differing)} of {len(sent)} differ: {name_some(differing)}")
        require(len(sent) - len(differing) >= agreement * len(sent), _NOT_REPRODUCED, got=detail)

    def _submitted(self, submission: Submission, file: str | None) -> tuple[str, dict[str, Any]]:
        names = [file, f"{file}.gz"] if file else [submission.entry.find(submission.files)]
        name = next((name for name in names if name in submission.files), None)
        if name is None:
            raise Failure(_NO_FILE, expected=file or submission.entry.wanted)
        return name, self._read(submission.files[name], all(case.public for case in submission.cases))

    def _read(self, data: bytes | str, names_in_reason: bool) -> dict[str, Any]:
        try:
            predicted = self.columns.read(table_text(to_bytes(data)), self._truth.keys())
            self._check_words(predicted.values())
        except BadTable as fault:
            failure = Unproved if isinstance(fault, OtherNames) or fault.reason == UNREADABLE else Failure
            if names_in_reason:
                raise failure(str(fault)) from None
            raise failure(Sentence(fault.reason), got=Note(fault.detail)) from None
        return predicted

    def _check_words(self, values: Iterable[Any]) -> None:
        is_ranking = self._kind == "ranking"
        if not (is_ranking or self._definition.predicts == "class"):
            return
        said, known = set(itertools.chain(*values) if is_ranking else values), self.words
        if said and said.isdisjoint(known):
            raise OtherNames(_NO_KNOWN_ITEM if is_ranking else _NO_KNOWN_CLASS, _OTHER_WORDS)
        ours, theirs = ({word for word in each if not word.isascii()} for each in (known, said))
        if ours and theirs and ours.isdisjoint(theirs):
            raise OtherNames(_OTHER_LETTERS, "It may be in another encoding. Ask for it as UTF-8.")

    def _counts(self, predicted: dict[str, Any]) -> list[list[str]]:
        """What reviewers get in place of the predictions. No count says which rows it is of."""
        pairs = [(right, predicted[key]) for key, right in self._truth.items()]
        counts = {"All": len(pairs)}
        if self._kind == "ranking":
            counts["With a relevant item first"] = sum(bool({*said[:1]} & {*right}) for right, said in pairs)
            counts["With no relevant item"] = sum({*said}.isdisjoint(right) for right, said in pairs)
        elif self._definition.predicts != "class":
            counts["With a value that no earlier row has"] = len(set(predicted.values()))
            if not self.positive:
                counts["Too high"] = sum(said > right for right, said in pairs)
                counts["Too low"] = sum(said < right for right, said in pairs)
        else:
            wrong = [(right, said) for right, said in pairs if right != said]
            counts["Wrong"] = len(wrong)
            if self.positive:
                counts["Missed positives"] = sum(right == self.positive for right, _ in wrong)
                counts["False alarms"] = sum(said == self.positive for _, said in wrong)
            else:
                known = self.words
                counts["With none of the classes"] = sum(said not in known for _, said in wrong)
        return [["Rows", "Count"], *([name, str(count)] for name, count in counts.items())]

    def _score(self, predicted: dict[str, Any]) -> Score:
        answers = [predicted[key] for key in self._truth]
        return score(self.metric, list(self._truth.values()), answers, positive=self.positive)

    def _check(self, column: str) -> None:
        kind, values = self._kind, self._truth.values()
        if as_number(column) is not None or (
            class_name(column) in values and len(self.classes) < len(values)
        ):
            raise InputError(f"{self.path} seems to have no header.", "Add a first line, such as id,label.")
        if not values:
            raise InputError(f"{self.path} has no labels.", "Add a row for each id.")
        if kind == "number" and (last := list(self._truth)[-1]).casefold() in ("total", "sum", "average"):
            raise InputError(f"{self.path} ends with a row named {last!r}.", "Remove it, as it is no label.")
        if kind == "ranking" and (empty := [repr(key) for key, items in self._truth.items() if not items]):
            raise InputError(
                f"{self.path} has nothing relevant for {name_some(empty)}.", "Remove those rows."
            )
        if self._definition.has_positive and len(self.classes) != 2:
            raise InputError(
                f"{self.metric} is for two classes, and {column!r} in {self.path} has {self.summary()}.",
                "Use macro-f1 or accuracy, or correct the labels.",
            )

    def _describe(self, id: str, column: str, any_case: bool) -> Columns:
        kind = self._definition.predicts
        only = self.classes if kind == "class" and self._definition.has_positive else []
        if kind == "class" and all(re.fullmatch(r"-?\d+", name) for name in self.classes):
            kind = "whole"
        return Columns(id, column, kind, only, any_case)

    def _positive(self, chosen: str | int | None) -> str:
        if chosen is not None:
            if (name := class_name(str(chosen), any_case=self.columns.any_case)) not in self.classes:
                raise InputError(f"{self.path} has no class {chosen!r}.", suggest(name, self.classes))
            return name
        counts = Counter(self._truth.values())
        usual = (
            name for name, others in _USUAL_POSITIVES.items() if name in counts and others & counts.keys()
        )
        return next(usual, min(self.classes, key=counts.__getitem__))


def _same(made: object, sent: object) -> bool:
    if isinstance(made, float) and isinstance(sent, float):
        return math.isclose(made, sent, rel_tol=1e-6, abs_tol=1e-9)
    return made == sent

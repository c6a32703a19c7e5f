"""`packet new --labels`: predictions, scored against hidden labels."""

import csv
import dataclasses
import io
import json
from collections.abc import Iterable
from pathlib import Path

from reviewkit import tables
from reviewkit.authoring.scaffold import grading_note, scaffold, template
from reviewkit.errors import InputError
from reviewkit.files import StrPath, read_text
from reviewkit.graders import predictions
from reviewkit.graders.labels import Labels
from reviewkit.packet.packet import REFERENCE, Packet


def new_labels_packet(
    folder: StrPath,
    labels: StrPath,
    metric: str,
    positive: str | None = None,
    *,
    id: str | None = None,
    column: str | None = None,
) -> Packet:
    """Make a packet that scores predictions.csv against a CSV file of ids and labels, for one point."""
    truth = Labels(labels, metric, id=id, column=column, positive=positive)
    if positive is not None and truth.positive is None:
        raise InputError(f"{truth.metric} has no positive class.", "Leave out --positive.")
    columns, data = truth.columns, Path(labels).read_bytes()
    # Numbers have no natural worst score, so the scale starts at that of always predicting the mean.
    zero: float = 0
    full = 0 if truth.metric in ("mae", "rmse", "log-loss") else 1
    if columns.kind in ("number", "probability"):
        zero = float(f"{truth.baseline():.3g}") or 1
    values = {
        "number": "a number that is higher where the positive class is likelier"
        if truth.positive
        else "a number",
        "probability": "the probability of the positive class, from 0 to 1",
        "ranking": "a ranked list of items with spaces between them, the best first",
    }.get(columns.kind, "a class" + (f" ({', '.join(truth.classes)})" if len(truth.classes) <= 20 else ""))
    blanks = _as_csv([(columns.id, columns.value), *((key, "") for key in truth.ids)])
    self_check = template("labels_self_check.py", columns=json.dumps(dataclasses.asdict(columns)))
    return scaffold(
        folder,
        {
            "pass_mark": 0.5,
            "examples": True,
            "runtime": {"language": "python"},
            "entry": {"any_of": ["predictions.csv", "predictions.csv.gz"]},
            "check": [
                {
                    "id": truth.metric,
                    "points": 1,
                    "metric": {"zero": zero, "full": full},
                    "function": "measures",
                }
            ],
        },
        [
            f"Send back `predictions.csv`, with the columns `{columns.id}` and `{columns.value}`. It has one "
            "row for each id in `predictions-template.csv`, in any order.",
            f"Each `{columns.value}` is {values}.",
            "## Rubric",
            f"The metric is {truth.metric}, measured on hidden labels. {zero:g} earns nothing, {full} "
            "earns the whole point, and a value between them earns its share.",
            *([f"The positive class is `{truth.positive}`."] if truth.positive else []),
        ],
        {
            **grading_note(
                "`python self_check.py` says whether your file can be scored. It does not have the labels."
            ),
            "workspace/predictions-template.csv": blanks,
            "workspace/self_check.py": _standing_alone(self_check),
            "workspace/predictions_format.py": _standing_alone(read_text(Path(predictions.__file__))),
            "workspace/table_format.py": read_text(Path(tables.__file__)),
            "sealed/checks.py": template(
                "labels_checks.py",
                metric=truth.metric,
                id=columns.id,
                column=columns.value,
                positive=truth.positive,
            ),
            "sealed/labels.csv": data,
            f"sealed/solutions/{REFERENCE}/predictions.csv": _reference(truth) or data,
        },
    )


def _standing_alone(source: str) -> str:
    """Code that imports the copies in the hand-out, since a candidate does not have reviewkit."""
    return source.replace(predictions.__name__, "predictions_format").replace(tables.__name__, "table_format")


def _reference(truth: Labels) -> str | None:
    """Where a prediction is a score for the positive class, the labels as such scores."""
    if truth.positive is None or truth.columns.classes:
        return None
    table, any_case = truth.two_columns(), truth.columns.any_case
    rows = (
        (key, int(predictions.class_name(label, any_case=any_case) == truth.positive))
        for key, label in table.rows.values()
    )
    return _as_csv([table.header, *rows])


def _as_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()

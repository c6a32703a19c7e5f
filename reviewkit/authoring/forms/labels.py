"""`packet new --labels`: predictions, scored against hidden labels."""

import csv
import dataclasses
import io
import json
from pathlib import Path

from reviewkit.authoring.scaffold import grading_note, scaffold, template
from reviewkit.errors import InputError
from reviewkit.files import StrPath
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
    # An error has no natural worst value, so the scale starts at that of always predicting the mean.
    zero, full = (float(f"{truth.baseline():.3g}") or 1, 0) if columns.kind == "number" else (0, 1)
    values = {
        "number": "a number",
        "ranking": "a ranked list of items with spaces between them, the best first",
    }.get(columns.kind, "a class" + (f" ({', '.join(truth.classes)})" if len(truth.classes) <= 20 else ""))
    blanks = io.StringIO()
    csv.writer(blanks, lineterminator="\n").writerows(
        [(columns.id, columns.value), *((key, "") for key in truth.ids)]
    )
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
            "workspace/predictions-template.csv": blanks.getvalue(),
            "workspace/self_check.py": self_check.replace(predictions.__name__, "predictions_format"),
            "workspace/predictions_format.py": Path(predictions.__file__).read_bytes(),
            "sealed/checks.py": template(
                "labels_checks.py",
                metric=truth.metric,
                id=columns.id,
                column=columns.value,
                positive=truth.positive,
            ),
            "sealed/labels.csv": data,
            f"sealed/solutions/{REFERENCE}/predictions.csv": data,
        },
    )

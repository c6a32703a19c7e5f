"""Good predictions are the hidden labels, so reviewers get their shape and their counts."""

import base64
import gzip
import io
import re
import shutil
import zipfile
from random import Random

import nbformat
import pandas as pd
import pytest
from helpers import cli, ids, new_cohort, rows, write
from nbformat.v4 import new_code_cell, new_notebook, new_output

import reviewkit as rk

CLASSES = ["gannet", "puffin"]
PREDICTED = re.compile("|".join(CLASSES))


def frame_with(keys):
    return pd.DataFrame({"id": keys, "label": Random(1).choices(CLASSES, k=len(keys))})


def saved(write_to):
    write_to(data := io.BytesIO())
    return data.getvalue()


def notebook_showing(frame):
    nearly = frame[1:]  # A whole copy is caught by the leak audit.
    outputs = [
        new_output("display_data", {"text/html": frame.head().to_html(), "text/plain": repr(frame.head())}),
        new_output("display_data", {"text/html": frame._repr_html_(), "text/plain": repr(frame)}),
        new_output("stream", text=nearly.to_csv(index=False)),
        new_output("stream", text=nearly.to_string()),
        new_output("display_data", {"text/plain": repr(nearly.label.to_numpy(dtype=object))}),
        new_output("display_data", {"text/plain": repr(nearly.label)}),
        new_output("stream", text=str(dict(zip(nearly.id, nearly.label, strict=True)))),
        new_output("stream", text=nearly.to_json(orient="records", indent=1)),
        new_output("stream", text=nearly.to_json(orient="records", lines=True)),
        new_output("stream", text=str(nearly.to_numpy().tolist()[:60])),
        new_output("stream", text="".join(f"{n} feature_{n} 0.{n}5\n" for n in range(30))),
        new_output("stream", text="Accuracy on the folds: 0.81"),
    ]
    return nbformat.writes(
        new_notebook(cells=[new_code_cell("fit(trees=300)", outputs=[each]) for each in outputs])
    )


@pytest.fixture(
    scope="module", params=[[f"u{n}" for n in range(200)], range(1000, 1200)], ids=["named", "numbered"]
)
def cohort(request, tmp_path_factory):
    root, frame = tmp_path_factory.mktemp("predictions"), frame_with(request.param)
    truth = write(root, {"labels.csv": frame.to_csv(index=False)}) / "labels.csv"
    nearly = frame.assign(label=["puffin"] * 20 + list(frame.label[20:]))
    plain, wide = nearly.to_csv(index=False), nearly.assign(text="word " * 400)[["id", "text", "label"]]
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("out/run-3.csv", plain)
    solutions = {
        "swapped": {"predictions.csv": frame[["label", "id"]].to_csv(index=False, sep=";").encode("utf-16")},
        "gzipped": {"out/predictions.csv.gz": gzip.compress(nearly.assign(p=0.5).to_csv().encode())},
        "renumbered": {"predictions.csv": frame.assign(id=range(2, 202)).to_csv(index=False)},
        "everything": {
            "predictions.csv": wide.to_csv(index=False),
            "final.tab": wide.to_csv(index=False, sep="\t"),
            "old/try 1.csv": plain,
            "results.json": nearly.to_json(orient="records"),
            "results.xlsx": saved(nearly.to_excel),
            "predictions.pkl": saved(nearly.to_pickle),
            "backup.zip": archive.getvalue(),
            "model.ipynb": notebook_showing(frame),
            "README.md": "I used trees.\n",
        },
    }
    packet = rk.new_labels_packet(root / "packet", truth, "f1", positive="gannet")
    return new_cohort(root, solutions, packet=packet, grade=True)


def test_a_page_has_the_shape_the_counts_and_the_rest_of_the_work(cohort):
    pages = {name: (cohort / f"reports/{each}.html").read_text() for name, each in ids(cohort).items()}
    assert {name: PREDICTED.findall(page)[:3] for name, page in pages.items()} == {name: [] for name in pages}
    for said in (
        "200 rows of 3 columns. It is not shown, since",
        "Missed positives",
        "I used trees",
        "feature_9 0.95",
        "on the folds: 0.81",
    ):
        assert said in pages["everything"]
    assert rows(cohort)["swapped"]["score"] == 1


def test_other_ids_are_a_question_that_a_person_settles(cohort, tmp_path):
    own = shutil.copytree(cohort, tmp_path / "spring")
    candidate = ids(own)["renumbered"]
    assert "Some ids are unknown" in rk.standing(own, candidate).question.cause
    assert rows(own)["renumbered"]["verdict"] == "ungraded"
    cli("choose", own, candidate, "--count-failure", "--by", "Lead", "--reason", "We asked twice")
    rk.grade(own)
    assert rows(own)["renumbered"]["verdict"] == "below-bar"


def test_a_copy_holds_no_prediction(cohort, tmp_path):
    shutil.unpack_archive(rk.share(cohort, tmp_path / "b.zip", reviewer="B").path, tmp_path)
    copy = tmp_path / "spring"
    assert rk.verify(copy).problems == rk.report(copy).problems == []
    files = {name: data for name, data in rk.read_tree(copy).items() if not name.startswith("packet/")}
    assert [name for name, data in files.items() if PREDICTED.search(data.decode("latin-1"))] == []
    assert {name.rpartition("/")[2] for name in files if re.match("submissions/.*/.*/", name)} == {
        "README.md"
    }
    assert "trees=300" in rk.open_candidate(copy, ids(cohort)["everything"]).files["model.ipynb"]


def test_a_reviewers_commands_find_no_prediction(cohort):
    them = rk.open_candidate(cohort, ids(cohort)["everything"])
    assert "It is not shown" in them.shell("cat predictions.csv").stdout
    everything = base64.b64decode(them.shell("find . -type f -exec cat {} + | gzip | base64").stdout)
    text = gzip.decompress(everything).decode()
    assert "I used trees" in text and not PREDICTED.search(text)

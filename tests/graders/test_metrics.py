"""Metrics, files of predictions, hidden labels and submitted notebooks."""

import gzip
import json
import math
import subprocess
import sys
from random import Random

import nbformat
import pandas as pd
import pytest
from helpers import add_cell, new_cohort, published, write
from sklearn import metrics

import reviewkit as rk

LABELS = "id,label\na,1\nb,1\nc,0\nd,0\né,1\n"
SENT = "id,label\né,1\nd,1\nc,0\nb,0\na,1\n"  # Two found, one missed and one false alarm.
PRICES = "id,price\na,1\nb,2\n"


def labels(tmp_path, text=LABELS, metric="f1", **options):
    return rk.Labels(write(tmp_path, {"labels.csv": text}) / "labels.csv", metric, **options)


@pytest.mark.parametrize(
    ("metric", "truth", "predicted", "value"),
    [
        ("accuracy", "aabc", "abbz", 2 / 4),
        ("f1", [1, 1, 1, 0], [1, 0, 0, 1], 2 / 5),
        ("f1", [1, 0], [0, 0], 0),
        ("macro-f1", "aabc", "abbc", (2 / 3 + 2 / 3 + 1) / 3),
        ("mae", [1, 2, 2], [2, 5, 5], 7 / 3),
        ("rmse", [1, 2], [4, 6], math.sqrt(12.5)),
        ("recall@2", [["a", "b"], ["c"]], [["a", "a", "b"], ["x", "c"]], 3 / 4),
        ("mrr", [["a"], ["b", "c"], "dd"], [["a"], ["x", "y", "c", "b"], ["d"]], (1 + 1 / 3) / 3),
    ],
)
def test_each_metric_has_its_textbook_value(metric, truth, predicted, value):
    found = rk.score(metric, truth, predicted)
    assert found.value == pytest.approx(value)
    assert found.interval[0] <= found.value <= found.interval[1]


@pytest.mark.parametrize(
    ("metric", "textbook", "choices"),
    [
        ("f1", metrics.f1_score, [0, 1]),
        ("macro-f1", lambda *pair: metrics.f1_score(*pair, average="macro"), [0, 1, 2]),
        ("roc-auc", metrics.roc_auc_score, [-3, 0.1, 0.5, 0.55, 7]),
        ("average-precision", metrics.average_precision_score, [-3, 0.1, 0.5, 0.55, 7]),
        ("log-loss", metrics.log_loss, [0, 0.1, 0.5, 0.55, 1]),
        ("rmse", metrics.root_mean_squared_error, [-3, 0.1, 7]),
    ],
)
@pytest.mark.parametrize("rows", [3, 500])
def test_a_metric_agrees_with_scikit_learn(metric, textbook, choices, rows):
    truth, predicted = [0, 1, *Random(1).choices([0, 0, 1], k=rows)], Random(2).choices(choices, k=rows + 2)
    found = rk.score(metric, truth, predicted)
    assert found.value == pytest.approx(textbook(truth, predicted))
    assert found.interval[0] <= found.value <= found.interval[1]


def test_the_interval_is_as_wide_as_theory_says_and_ignores_order():
    predicted = [1] * 800 + [0] * 200
    found = rk.score("accuracy", [1] * 1000, predicted)
    margin = 1.96 * math.sqrt(0.8 * 0.2 / 1000)
    assert found.interval == pytest.approx((0.8 - margin, 0.8 + margin), abs=0.005)
    assert rk.score("accuracy", [1] * 1000, predicted[::-1]) == found


@pytest.mark.parametrize(
    "data",
    [
        SENT.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        gzip.compress(SENT.replace(",", ";").encode("utf-8-sig"), mtime=0),
        SENT.replace(",", "\t").encode("utf-16"),
        SENT.replace("\n", "\r"),
        SENT.encode("cp1252"),
        "sep=;\nMy results;\n\n" + SENT.replace(",", ";") + ";\n\n",
        ',Label , "ID",p\n0,1.0,e\u0301,.9\n1, 1,d,.6\n2,"0",c,.1\n3,0.0e+00,b,.2\n4,1,a ,1,,\n',
    ],
)
def test_predictions_are_read_as_people_save_them(tmp_path, data):
    assert labels(tmp_path, SENT, "accuracy").score(data).value == 1


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("id;price\na;1,5\nb;2,250\n", [1.5, 2.25]),
        ("id;price\na;1.5\nb;-2e1\n", [1.5, -20]),
        ('id,price\na,"1,5"\nb,2\n', [1.5, 2]),
    ],
)
def test_decimal_commas_are_read_where_they_can_be_nothing_else(tmp_path, text, read):
    assert list(labels(tmp_path, PRICES, "mae").columns.read(text).values()) == read


@pytest.mark.parametrize(
    ("truth", "data", "named"),
    [
        (LABELS, SENT.replace("c,0\n", ""), "Missing: 'c'"),
        (LABELS, SENT + "c,0\n", "again on line 7"),
        (LABELS, SENT + "z,0\n", "Unknown: 'z'"),
        (LABELS, SENT + ",0\n", "no id on line 7"),
        ("id,price\n007,1\n", "id,price\n7,1\n", "Missing: '007'. Unknown: '7'"),
        ("id,price\n7,1\n", "id,price\n7,1\n7.0,1\n", "again on line 3"),
        (LABELS, SENT.replace("c,0", "C,0"), "Missing: 'c'. Unknown: 'C'"),
        (LABELS, SENT.replace("c,0", "c,0.27"), "not 0 or 1 on line 4"),
        (LABELS, SENT.replace("c,0", "c"), "no value on line 4"),
        (LABELS, SENT.replace("label", "guess"), "'id' and 'label'"),
        (LABELS, SENT.replace("label", "label,label"), "two named 'label'"),
        (LABELS, gzip.compress(SENT.encode(), mtime=0)[:-9], "cut off"),
        (LABELS, b"PK\3\4\0\0id,label", "Save a workbook as CSV"),
        (LABELS, "", "'id' and 'label'"),
        (LABELS, "id,label\n", "Missing: 'a', 'b'"),
        (PRICES, "id,price\na,NaN\nb,inf\n", "decimal mark on line 3"),
        (PRICES, "id,price\na,1,5\nb,2\n", "more cells than the header"),
        (PRICES, 'id,price\na,"1,250"\nb,2\n', "decimal mark on line 2"),
        (PRICES, "id;price\na;1,5\nb;2.500\n", "decimal mark on line 2"),
    ],
)
def test_a_fault_is_named_and_never_guessed(tmp_path, truth, data, named):
    with pytest.raises(rk.Failure) as failure:
        labels(tmp_path, truth, "f1" if truth is LABELS else "mae").score(data)
    assert named in failure.value.got


def test_ids_that_became_floats_are_read(tmp_path):
    truth = labels(tmp_path, "id,price\n7,1\n12,2\n", "mae")
    assert truth.score("id,price\n7.0,1.5\n1.200e+01,3.5\n").value == 1


def test_a_ranking_may_be_a_list_and_one_in_other_words_is_named(tmp_path):
    truth = labels(tmp_path, "id,docs\na,d1\nb,d2 d3\n", "mrr")
    frame = pd.DataFrame({"id": ["a", "b"], "docs": [["d9", "d1"], ["d3"]]})
    assert truth.score(frame.to_csv()).value == 0.75
    with pytest.raises(rk.Failure, match="No ranked item"):
        truth.score("id,docs\na,1\nb,2\n")


def test_a_gzip_that_swells_is_refused(tmp_path):
    with pytest.raises(rk.Failure, match="too large"):
        labels(tmp_path).score(gzip.compress(b"0" * 2**20) * 1000)


def test_the_positive_class_is_the_usual_one_or_the_rarer(tmp_path):
    assert labels(tmp_path).positive == "1"
    assert labels(tmp_path, LABELS.replace("1", "ham").replace("0", "Spam")).positive == "spam"
    assert labels(tmp_path, positive=0).score(SENT).value == pytest.approx(1 / 2)


def test_case_counts_only_where_it_tells_classes_apart(tmp_path):
    sent = "id,label\n1,A\n2,B\n"
    assert labels(tmp_path, "id,label\n1,A\n2,b\n", "accuracy").score(sent).value == 1
    assert labels(tmp_path, "id,label\n1,A\n2,a\n", "accuracy").score(sent.replace("B", "A")).value == 0.5


def test_predictions_in_other_words_are_not_scored_as_all_wrong(tmp_path):
    with pytest.raises(rk.Failure, match="No prediction is one of the classes"):
        labels(tmp_path, LABELS.replace("1", "ham").replace("0", "spam"), "accuracy").score(SENT)


@pytest.mark.parametrize(
    ("metric", "zero", "full", "value"),
    [("roc-auc", 0.5, 1, 5 / 6), ("average-precision", 0.4, 1, 5 / 6), ("log-loss", 0.673, 0, None)],
)
def test_a_packet_scores_probabilities_of_the_positive_class(tmp_path, metric, zero, full, value):
    truth = labels(tmp_path, LABELS.replace("1", "ham").replace("0", "Spam"), metric)
    sent = "id;label\na;0,1\nb;0,2\nc;0,9\nd;0,4\né;0,6\n"
    expected = -sum(map(math.log, [0.9, 0.8, 0.9, 0.4, 0.4])) / 5
    assert truth.score(sent).value == pytest.approx(expected if metric == "log-loss" else value)
    packet = rk.new_labels_packet(tmp_path / "packet", truth.path, metric)
    scale = packet.manifest.checks[0].metric
    assert (scale.zero, scale.full) == (zero, full)
    assert rk.check_packet(packet.path).problems == []
    folder = write(tmp_path / "sent", packet.handout("3") | {"predictions.csv": sent})
    said = subprocess.run([sys.executable, "-S", "-E", "self_check.py"], cwd=folder, capture_output=True)
    assert b"each of the 5 ids" in said.stdout, said


def test_other_ids_wait_for_a_person_and_missing_rows_fail(tmp_path):
    def rows(first, count=30):
        return "id,label\n" + "".join(f"{first + at},{at % 3 % 2}\n" for at in range(count))

    packet = rk.new_labels_packet(tmp_path / "packet", labels(tmp_path, rows(1)).path, "f1")
    shifted = rk.try_solution(packet, {"predictions.csv": rows(2).encode()})
    assert shifted.ruling.verdict == "ungraded"
    assert "numbered from 2, and not from 1" in str(shifted)
    assert rk.try_solution(packet, {"predictions.csv": rows(1, 29).encode()}).ruling.verdict == "below-bar"


@pytest.mark.parametrize(
    ("sent", "verdict"),
    [
        (SENT.replace("label", "prediction"), "ungraded"),
        (SENT.replace("id,label\n", ""), "ungraded"),
        (SENT.replace("1", "yes").replace("0", "no"), "ungraded"),
        ("PK\3\4\0\0A workbook", "ungraded"),
        (SENT.replace("1", "").replace("0", ""), "below-bar"),
        (SENT.replace("a,1", "a,maybe"), "below-bar"),
    ],
)
def test_other_names_for_columns_or_classes_wait_for_a_person(tmp_path, sent, verdict):
    packet = rk.new_labels_packet(tmp_path / "packet", labels(tmp_path).path, "f1")
    assert rk.try_solution(packet, {"predictions.csv": sent.encode()}).ruling.verdict == verdict


def test_a_class_in_garbled_letters_is_not_scored_as_wrong(tmp_path):
    text = "id,label\n1,négatif\n2,positif\n3,neutre\n"
    truth = labels(tmp_path, text, "accuracy")
    assert truth.score(text.encode("cp1252")).value == 1
    with pytest.raises(rk.Failure) as failure:
        truth.score(text.encode().decode("cp1252"))
    assert "another encoding" in failure.value.got


FRAME = pd.DataFrame({"id": range(60), "label": Random(1).choices([0, 1], k=60)})
SHUFFLED = FRAME.sample(frac=1, random_state=1)
NEARLY = FRAME.assign(label=FRAME.label.where(FRAME.id != 30, 1 - FRAME.label))
COPIES = {
    "semicolons": SHUFFLED.to_csv(index=False, sep=";", lineterminator="\r\n"),
    "records": SHUFFLED.to_json(orient="records"),
    "printed": FRAME.to_string(),
    "repr": repr(FRAME.to_csv(index=False)),
}


@pytest.fixture
def hidden(tmp_path):
    return rk.new_labels_packet(
        tmp_path / "packet", labels(tmp_path, FRAME.to_csv(index=False)).path, "accuracy"
    )


def test_the_audit_knows_a_copy_of_the_labels_from_good_predictions(hidden):
    seal = hidden.seal(hidden.draw(b""))
    for text in COPIES.values():
        assert seal.leaks("a.txt", f"Look:\n{text}") and seal.find(text)
    assert seal.leaks("a.html", FRAME.to_html())
    assert not seal.leaks("a.txt", NEARLY.to_csv(index=False)) and not seal.find(NEARLY.to_csv(index=False))


@pytest.mark.parametrize(
    ("data", "is_copy"),
    [
        (COPIES["records"], True),
        (gzip.compress(COPIES["semicolons"].encode(), mtime=0), True),
        (SHUFFLED.assign(age=33, y=SHUFFLED.label * 1.0)[["age", "y", "id"]].to_csv(index=False), True),
        (SHUFFLED[:25].to_csv(index=False), True),
        (FRAME.assign(label=0).to_csv(index=False), False),
        (FRAME.assign(label=list(SHUFFLED.label)).to_csv(index=False), False),
    ],
    ids=["json", "gzip", "a column", "a part", "a sample", "a training set"],
)
def test_packet_check_knows_labels_in_the_hand_out(hidden, data, is_copy):
    write(hidden.path, {"workspace/data/test": data})
    assert any("holds hidden labels" in each for each in rk.check_packet(hidden.path).problems) is is_copy


def test_a_notebook_that_prints_the_labels_is_withheld_and_perfect_work_is_graded(tmp_path, hidden):
    cohort = new_cohort(
        tmp_path, {"perfect": {"predictions.csv": COPIES["semicolons"]}}, packet=hidden, grade=True
    )
    assert rk.standings(cohort)[0].score == 1
    add_cell(cohort, f"print(open({str(tmp_path / 'labels.csv')!r}).read())")
    assert "hidden value" in str(rk.grade(cohort).problems)
    assert not any(hidden.seal([]).leaks(*file) for file in published(cohort).items())


def tried_notebook(*cells, name="mine.ipynb", **metadata):
    """The example packet, with a notebook that has these cells before it writes the same rankings again."""
    packet = rk.Packet.find("help-search")
    sent = packet.sealed_files["solutions/reference/predictions.csv"]
    code = [*cells, f"open('predictions.csv', 'wb').write({sent!r})"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, code)), metadata=metadata)
    return rk.try_solution(packet, {"predictions.csv": sent, name: json.dumps(notebook).encode()})


def test_a_notebook_runs_with_its_magics_and_the_data_that_was_handed_out():
    tried = tried_notebook(
        "%matplotlib inline\n%pip install pandas\n!pip install numpy\nimport asyncio, os, pickle",
        "from IPython.display import Markdown\ndisplay(Markdown('a'))",
        "%%writefile helper.py\nA = 1",
        "%%time\nimport helper\n!echo 2 > two.txt",
        "await asyncio.sleep(0)",
        "%env THREE=3\n%time four = 4\nclass Model: pass\npickle.dumps(Model())\nlines = !cat two.txt",
        "assert (helper.A, lines, os.environ['THREE'], four, __name__) == (1, ['2'], '3', 4, '__main__')",
        "assert os.path.exists('../data/test.csv') and not os.path.exists('../predictions.csv')",
        name="notebooks/mine.ipynb",
    )
    assert tried.having("pass") == {"mrr", "reproduces"}, tried


def test_a_notebook_finds_no_labels():
    path = rk.Packet.find("help-search").sealed_path / "labels.csv"
    tried = tried_notebook("1", f"open({str(path)!r})")
    assert tried.statuses["reproduces"] != "pass"
    assert 'File "cell 2", line 1' in str(tried)


def test_a_notebook_that_needs_more_than_python_is_skipped():
    kernel = {"name": "ir", "display_name": "R", "language": "R"}
    assert tried_notebook("x <- 1", kernelspec=kernel).statuses["reproduces"] == "skipped"


def test_the_example_packet_is_proved():
    proof = rk.check_packet("help-search")
    assert (proof.problems, proof.warnings) == ([], [])
    by_name = {each.name: each for each in proof.solutions}
    assert by_name["matches-titles"].points["mrr"] == pytest.approx(60 * (0.397333 - 0.3) / 0.5, abs=0.001)
    assert "other predictions" in by_name["sends-another-notebook"].reasons["reproduces"]
    assert "'q298', 'q299', 'q300'" in by_name["drops-rows"].reasons["mrr"]

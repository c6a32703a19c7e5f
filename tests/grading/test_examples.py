"""Examples: failing inputs that reproduce, and that no cohort's hidden cases hold."""

import json

import pytest
from helpers import CHECKS, MANIFEST, RIGHT, SOLUTIONS, ids, markers, new_cohort, new_packet, rows, write

import reviewkit as rk
from reviewkit.grading.excerpts import excerpt

MERGE = """def merge(spans):
    merged = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(end, merged[-1][1])
        else:
            merged.append([start, end])
    return merged
"""
ROWS = [
    {"check": "basics", "args": [[[1, 3], [2, 6]]], "expect": [[1, 6]], "public": True},
    {"check": "basics", "args": [[[1, 2], [4, 5]]], "expect": [[1, 2], [4, 5]], "public": True},
    {"check": "edges", "args": [[[1, 2], [2, 5]]], "expect": [[1, 5]], "kind": "spans that touch"},
    {"check": "edges", "args": [[[1, 3], [3, 6]]], "expect": [[1, 6]], "kind": "spans that touch"},
    {"check": "edges", "args": [[[1, 90], [20, 30]]], "expect": [[1, 90]], "kind": "one inside another"},
    {
        "check": "edges",
        "args": [[[7, 700], [8, 9]]],
        "expect": [[7, 700]],
        "kind": "one inside another",
        "spare": True,
    },
    {
        "check": "long",
        "args": [[[n, n] for n in range(0, 90, 2)]],
        "expect": [[n, n] for n in range(0, 90, 2)],
    },
]
BUGS = {
    "right": MERGE,
    "touching": MERGE.replace("start <=", "start <"),
    "nested": MERGE.replace("max(end, merged[-1][1])", "end"),
    "only-long": MERGE.replace("sorted(spans)", "sorted(spans)[:40]"),
    "public": MERGE.replace("return merged", "return merged[:1]"),
}


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    root = tmp_path_factory.mktemp("fixed")
    write(root, {"cases.jsonl": "".join(json.dumps(row) + "\n" for row in ROWS)})
    packet = rk.new_packet(root / "merge", "solution.py:merge", root / "cases.jsonl").path
    write(packet, {"sealed/solutions/reference/solution.py": MERGE})
    return new_cohort(
        root, {name: {"solution.py": code} for name, code in BUGS.items()}, packet=packet, grade=True
    )


def answer(code, args):
    scope = {}
    exec(code, scope)
    return scope["merge"](*json.loads(json.dumps(args)))


def test_varied_public_rows_give_examples_that_reproduce_and_are_not_hidden(fixed):
    examples = rows(fixed)["touching"]["examples"]
    assert 1 <= len(examples) <= 3
    for example in examples:
        assert (example["check"], example["origin"]) == ("edges", "variation")
        assert example["args"] not in [row["args"] for row in ROWS]
        assert all(len(span) == 2 and span[0] <= span[1] for span in example["args"][0])
        assert answer(MERGE, example["args"]) == example["expected"] != example["got"]
        assert answer(BUGS["touching"], example["args"]) == example["got"]
        assert answer(BUGS["touching"], example["twin"]["args"]) == answer(MERGE, example["twin"]["args"])
    assert "outside the prompt" in (fixed / f"reports/{ids(fixed)['touching']}.html").read_text()


def test_a_spare_row_of_the_kind_that_failed_comes_first_with_its_lines(fixed):
    first = rows(fixed)["nested"]["examples"][0]
    assert (first["args"], first["kind"], first["got"]) == (
        [[[7, 700], [8, 9]]],
        "one inside another",
        [[7, 9]],
    )
    assert 5 in first["lines"]["solution.py"]


def test_there_is_no_example_for_a_pass_a_public_failure_or_a_fault_that_no_input_shows(fixed):
    table = rows(fixed)
    assert table["right"]["examples"] == table["only-long"]["examples"] == []
    assert {each["origin"] for each in table["public"]["examples"] if each["check"] == "basics"} == {"public"}


def test_a_second_draw_gives_examples_and_changes_no_score(graded, tmp_path):
    packet = new_packet(tmp_path / "packet", f"format = 2\nexamples = true\n{MANIFEST}")
    named = "def shout(text):\n    return 'by Zebulon Quarry' if 'é' in text else text.upper()\n"
    solutions = {"ascii-only": SOLUTIONS["ascii-only"], "Zebulon Quarry": {"solution.py": named}}
    cohort = new_cohort(tmp_path, solutions, name="autumn", packet=packet, grade=True)
    table, without = rows(cohort), rows(graded)["ascii-only"]
    assert (table["ascii-only"]["checks"], without["examples"]) == (without["checks"], [])
    (example,) = table["ascii-only"]["examples"]  # The row that is written out is every cohort's hidden case.
    assert (example["args"], example["expected"], example["shrunk"]) == (["é"], "É", True)
    assert markers(cohort).isdisjoint(rk.find_markers(json.dumps(example)))
    assert table["Zebulon Quarry"]["examples"][0]["got"] == "by [name]"
    assert rk.verify(cohort).problems == []


DRAWN = """
from reviewkit import Case

def merged(spans):
    scope = {}
    exec(MERGE, scope)
    return scope["merge"](spans)

def draw(rng):
    yield Case(args=[[[1, 2], [4, 5]]], expect=[[1, 2], [4, 5]], public=True)
    yield Case(args=[[[1, 4], [2, 3]]], expect=[[1, 4]])
    for _ in range(5):
        spans = [sorted(rng.sample(range(100, 9000), 2)) for _ in range(30)]
        yield Case(args=[spans], expect=merged(spans))

def cases(submission, case):
    "Spans are merged."
    submission.expect(case)
"""


def test_a_drawn_row_is_shrunk_keeps_its_form_and_never_becomes_a_hidden_case(tmp_path):
    manifest = 'format = 2\nexamples = true\nname = "a"\npass_mark = 1\nruntime.language = "python"\n'
    manifest += 'entry = { file = "solution.py", function = "merge" }\ncheck = [{ id = "cases", points = 1 }]'
    files = {"sealed/solutions/reference/solution.py": MERGE}
    packet = new_packet(tmp_path / "packet", manifest, f"MERGE = {MERGE!r}{DRAWN}", **files)
    cohort = new_cohort(tmp_path, {"nested": {"solution.py": BUGS["nested"]}}, packet=packet, grade=True)
    examples = rows(cohort)["nested"]["examples"]
    assert examples and len({json.dumps(each["args"]) for each in examples}) == len(examples)
    for example in examples:
        (spans,) = example["args"]
        assert len(spans) == 2 and all(0 < start <= end < 10 for start, end in spans)
        assert spans != [[1, 4], [2, 3]]
        assert (
            answer(MERGE, [spans]) == example["expected"] != example["got"] == answer(BUGS["nested"], [spans])
        )
    assert "made smaller" in (cohort / f"reports/{ids(cohort)['nested']}.html").read_text()


@pytest.mark.parametrize(("wanted", "is_plain"), [("word.upper()", True), ("word[::-1]", False)])
def test_a_command_gets_plain_words_only_where_its_answer_stays_right(tmp_path, wanted, is_plain):
    checks = f"""
from reviewkit import Case, marker, require
def draw(rng):
    yield Case(data={{"word": (word := marker(rng))}}, expect={wanted})
def cases(submission, case):
    "The word comes back changed."
    got = submission.run("python", "solution.py", stdin=case.data["word"]).stdout.strip()
    require(got == case.expect, "The output is wrong.", expected=case.expect, got=got)
"""
    manifest = 'format = 2\nexamples = true\nname = "a"\npass_mark = 1\nruntime.language = "python"\n'
    manifest += 'entry.file = "solution.py"\ncheck = [{ id = "cases", points = 1 }]'
    files = {"sealed/solutions/reference/solution.py": f"word = input()\nprint({wanted})"}
    packet = new_packet(tmp_path / "packet", manifest, checks, **files)
    cohort = new_cohort(tmp_path, {"idle": {"solution.py": "print(input())"}}, packet=packet, grade=True)
    (example,) = rows(cohort)["idle"]["examples"]
    word = example["exchanges"][0]["stdin"]
    assert (word == "mandarin", example["expected"]) == (is_plain, json.dumps(eval(wanted)))


def test_an_example_that_would_quote_a_sealed_file_is_dropped(tmp_path):
    checks = CHECKS.replace(
        'submission.expect(case, "A text was not upper-cased.")',
        'submission.run("true", files={"key": open(__file__[:-9] + "key.txt").read()})'
        "\n    submission.expect(case)",
    )
    key = {"sealed/key.txt": "The answers, which are long enough to be told from chance.\n"}
    packet = new_packet(tmp_path / "packet", f"format = 2\nexamples = true\n{MANIFEST}", checks, **key)
    solution = {"solution.py": RIGHT.replace("text.upper()", "text.upper().replace('É', '')")}
    row = rows(new_cohort(tmp_path, {"wrong": solution}, packet=packet, grade=True))["wrong"]
    assert (row["score"], row["examples"]) == (3, [])


def test_a_long_input_is_shown_by_its_excerpt_and_its_length():
    assert excerpt('{"pad": "' + "a" * 8182 + '"}') == '{"pad": "aaa…[8,182 times]"} (8,193 characters)'
    words = " ".join(map(str, range(2000)))
    shown = excerpt(words.replace(" 1234 ", " wrong "), words)
    assert "1233 wrong 1235" in shown
    assert len(shown) < 400

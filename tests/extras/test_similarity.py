"""Similarity: a disguised copy stands out, and honest solutions to one short spec do not."""

import re
import tracemalloc
from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random

import pytest

from reviewkit import Packet, read_tree
from reviewkit.cohort.similar import Passage
from reviewkit.extras.similarity.fingerprints import Fingerprint, fingerprint
from reviewkit.extras.similarity.pairs import compare

Files = list[tuple[str, str]]


def texts(tree: dict[str, bytes]) -> Files:
    return [(name, data.decode()) for name, data in tree.items()]


PACKET = Packet.find("tool-call-checker")
HANDOUT = texts(PACKET.handout("22"))
FOLDERS = sorted((Path(__file__).parents[1] / "solutions/tool-call-checker").iterdir())
SOLUTIONS = {folder.name: texts(read_tree(folder)) for folder in FOLDERS}
HONEST = {name: fingerprint(files, HANDOUT) for name, files in SOLUTIONS.items()}
HONEST["reference"] = fingerprint(texts(PACKET.solution("reference", "22")), HANDOUT)

LITERAL = r"""(//.*|/\*[\s\S]*?\*/|"[^"\n]*"|'[^'\n]*'|`[^`]*`|(?<=[(!\ ])/(?:\\.|[^/\n\ ])+/)"""
DECLARED = r"(?:const|let|var|function\*?|class) (\w+)|(\w+)\)? =>|\((\w+)(?:, (\w+))?\) \{"


def disguise(source: str) -> str:
    """New names, quotes, comments, braces, commas and line breaks, and the definitions in reverse order."""
    source = source.replace("\r\n", "\n")
    source = "\n\n// My own work.\n".join(reversed(re.split(r"\n\n(?=\S)", source)))
    source = re.sub(r"(?m)^(\s*if \(.*\)) (return .*;)$", r"\1 {\n\2\n}", source)
    names = sorted({name for found in re.findall(DECLARED, source) for name in found} - {"", "true"})
    renamed = {name: f"other{number}" for number, name in enumerate(names) if name != "acceptToolCall"}
    pieces = re.split(LITERAL, source)
    for index, piece in enumerate(pieces):
        if index % 2 == 0:
            piece = re.sub(r"(?<![\w.])\w+", lambda word: renamed.get(word[0], word[0]), piece)
            piece = piece.replace(";\n", "\n").replace("const ", "let ").replace(" || ", "\n  || ")
            piece = re.sub(r"(\w) =>", r"\1  =>", piece).replace(" }", ",\n}").replace("  ", "\t")
        elif piece.startswith(("//", "/*")):
            piece = "/* reworded */"
        elif piece[0] in "'\"":
            piece = piece.translate(str.maketrans("'\"", "\"'"))
        pieces[index] = piece
    return "".join(pieces)


def copy_of(style: str, padding: str = "") -> Fingerprint:
    files = [(f"my-{name}", disguise(text)) for name, text in SOLUTIONS[style]]
    return fingerprint([*files, ("extra.js", padding)], HANDOUT)


def flagged(prints: Mapping[str, Fingerprint]) -> list[set[str]]:
    return [{match.one, match.other} for match in compare(prints).matches if match.flagged]


def program(seed: int, lines: int = 40) -> str:
    rng = Random(seed)
    return "".join(f"if (a.length > {rng.randrange(10**6)}) return b[{n}];\n" for n in range(lines))


def test_twenty_honest_solutions_raise_at_most_one_flag() -> None:
    assert len(SOLUTIONS) == 20
    assert len(flagged(HONEST)) <= 1


@pytest.mark.parametrize("style", SOLUTIONS)
def test_a_disguised_copy_ranks_first(style: str) -> None:
    best, *others = compare(HONEST | {"copy": copy_of(style)}).matches
    assert {best.one, best.other} == {style, "copy"}
    assert best.flagged and best.passages
    assert sum(match.flagged for match in others) <= 1


@pytest.mark.parametrize("lines", [40, 400])
def test_padding_does_not_hide_a_copy(lines: int) -> None:
    assert {"copy", "class"} in flagged(HONEST | {"copy": copy_of("class", program(1, lines))})


def test_python_survives_renaming_and_reformatting() -> None:
    load = """
def load(path, pin):
    '''Read the fixture.'''
    data = open(path, 'rb').read()
    if digest(data) != pin: raise ValueError(f'{path} has changed')
    return json.loads(data)
"""
    cite = """
def cite(text, items):
    known = {item['id'] for item in items}  # Ids are unique.
    cited = [word[3:] for word in text.split() if word.startswith('id:')]
    return {'ok': all(each in known for each in cited), 'ids': sorted(cited)}
"""
    copy = """
def references(reply, rows):
    allowed = {row["id"] for row in rows}
    found = [
        w[3:]
        for w in reply.split()
        if w.startswith("id:")
    ]
    return {
        "ok": all(f in allowed for f in found),
        "ids": sorted(found),
    }

def read_pinned(file, expected,):
    raw = open(file, "rb").read()
    if (sha(raw) != expected):
        raise ValueError(f"{file} has changed")
    return json.loads(raw)
"""
    assert fingerprint([("a.py", load + cite)]).hashes == fingerprint([("b.py", copy)]).hashes != []


BODY = """{
    // COMMENT
    total = 0;
    for (i = 0; i < count; i += 1) { if (items[i] > 10 && items[i] % 2 == 0) { total += items[i] * 3; } }
    while (total > 100) { total = total / 2 - count; show("halved", total); }
    return total;
}"""


@pytest.mark.parametrize(
    ("suffix", "head"),
    [
        ("c", "int tally(int *items, int count)"),
        ("java", "static int tally(int[] items, int count)"),
        ("go", "func tally(items []int, count int) int"),
        ("rs", "fn tally(items: &[i32], count: i32) -> i32"),
        ("ts", "function tally(items: number[], count: number): number"),
    ],
)
def test_other_languages_survive_renaming_and_reformatting(suffix: str, head: str) -> None:
    source = f"{head} {BODY}"
    copy = re.sub(r"\b(tally|total|items|count|show|COMMENT)\b", r"my_\1", source).replace("; ", ";\n\n")
    other = source.replace("10 &&", "11 ||").replace("/ 2 -", "* 5 +").replace("+=", "-=")
    prints = [fingerprint([(f"a.{suffix}", text)]) for text in (source, copy, other)]
    assert prints[0].hashes == prints[1].hashes != prints[2].hashes
    assert flagged({"one": prints[0], "copy": prints[1]}) == [{"one", "copy"}]


def test_data_prose_and_locks_are_not_compared() -> None:
    names = (
        "a.json",
        "a.md",
        "a.txt",
        "a.csv",
        "uv.lock",
        "a.yaml",
        "pom.xml",
        "a.toml",
        "vendor/a.go",
        "a.min.js",
    )
    assert fingerprint([(name, program(1)) for name in names]).hashes == []


def test_the_handout_is_subtracted_even_when_edited() -> None:
    edited = [(name, f"// Mine now.\n{text}") for name, text in HANDOUT]
    assert fingerprint(edited).hashes
    assert not fingerprint(edited, HANDOUT).hashes
    assert compare({name: fingerprint(edited, HANDOUT) for name in "ab"}).matches == []


def test_passages_name_files_by_index_and_lines_from_one() -> None:
    one = fingerprint([("notes.md", "Hello"), ("a.js", program(1, 10))])
    other = fingerprint([("b.js", "/*\n\n*/\n" + program(1, 10))])
    (match,) = compare({"one": one, "other": other}).matches
    assert match.passages == [Passage(file=1, first=1, last=10, other_file=0, other_first=4, other_last=13)]


def test_small_cohorts() -> None:
    assert compare({}).matches == compare({"a": HONEST["class"]}).matches == []
    assert not any(flagged({a: HONEST[a], b: HONEST[b]}) for a in HONEST for b in HONEST if a < b)
    pair = {"class": HONEST["class"], "copy": copy_of("class")}
    assert flagged(pair) == flagged(pair | {"noisy": HONEST["noisy"]}) == [{"class", "copy"}]


def test_each_copy_of_the_reference_is_paired_with_it() -> None:
    prints = HONEST | dict.fromkeys("ab", HONEST["reference"])
    assert flagged(prints)[:2] == [{"a", "reference"}, {"b", "reference"}]


def test_a_solution_that_most_of_the_cohort_copied_is_still_flagged() -> None:
    ring = {f"ring-{n}": fingerprint([("a.js", program(0, 80) + program(n, 1))]) for n in range(1, 60)}
    assert set().union(*flagged(HONEST | ring)) >= ring.keys()


def test_a_fingerprint_is_stable_and_holds_no_text() -> None:
    stored = HONEST["noisy"].model_dump_json()
    assert Fingerprint.model_validate_json(stored) == HONEST["noisy"]
    assert set(re.findall("[a-z]+", stored)) == set(Fingerprint.model_fields)
    assert compare(HONEST) == compare(dict(reversed(HONEST.items())))


def test_a_huge_file_is_sampled_and_cannot_crowd_out_a_small_one() -> None:
    made = fingerprint([("big.js", program(1, 20_000)), ("small.js", program(2, 100))])
    assert len(made.hashes) == 1024 and set(made.files) == {0, 1}
    assert max(made.lasts) < 2000


class Stored(Mapping[str, Fingerprint]):
    """Fingerprints that are parsed each time they are asked for."""

    def __init__(self, stored: dict[str, str]) -> None:
        self.stored = stored

    def __getitem__(self, name: str) -> Fingerprint:
        return Fingerprint.model_validate_json(self.stored[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)


@pytest.mark.slow
def test_two_thousand_candidates() -> None:
    styles = list(SOLUTIONS.values())
    stored = {
        f"c-{n}": fingerprint([*styles[n % 20], ("own.js", program(n, 20))], HANDOUT).model_dump_json()
        for n in range(1500)
    }
    prints = Stored(stored | {f"same-{n}": HONEST["class"].model_dump_json() for n in range(500)})
    matches = compare(prints).matches
    assert 499 <= len(matches) <= 2000
    tracemalloc.start()
    compare(prints)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 << 20

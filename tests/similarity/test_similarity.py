"""Similarity: a disguised copy stands out, and honest solutions to one short spec do not."""

import re
import time
import tracemalloc
from collections.abc import Iterator, Mapping
from pathlib import Path
from random import Random

import pytest

from reviewkit import Packet, read_tree
from reviewkit.similarity.fingerprints import Fingerprint, fingerprint
from reviewkit.similarity.pairs import compare
from reviewkit.similarity.passages import Passage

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


@pytest.mark.parametrize("unit", ["a=b+1;", '"\\', "/*", "=/[", "'''x", "`{", "( ", "\ud800", "{", " "])
def test_work_on_huge_files_is_bounded(unit: str) -> None:
    files = [(f"{n}.{suffix}", unit * 500_000) for n in range(3) for suffix in ("js", "py")]
    started = time.process_time()
    assert len(fingerprint(files).hashes) <= 1024
    assert time.process_time() - started < 2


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
    started = time.process_time()
    matches = compare(prints).matches
    assert time.process_time() - started < 4
    assert 499 <= len(matches) <= 2000
    tracemalloc.start()
    compare(prints)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 << 20

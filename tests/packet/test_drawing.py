"""Modules beside checks.py, definitions, samples, and the rows that may be examples."""

import json
from collections import Counter

import pytest
from helpers import CHECKS, MANIFEST, RIGHT, cli, new_packet, write

import reviewkit as rk

ONE_CHECK = """
format = 2
name = "one"
pass_mark = 1
[runtime]
language = "python"
[entry]
file = "solution.py"
function = "shout"
[[check]]
id = "cases"
points = 1
claim = "It is right."
"""
HEAD = """
from pathlib import Path
from reviewkit import Case, marker, read_cases
HERE = Path(__file__).parent
def cases(submission, case):
    submission.expect(case)
"""


def packet_with(folder, draw, **files):
    return rk.Packet(new_packet(folder, ONE_CHECK, f"{HEAD}\ndef draw(rng):\n    {draw}\n", **files))


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def inputs(cases):
    return sorted(case.args[0] for case in cases)


@pytest.mark.parametrize(
    ("statement", "file"),
    [
        ("import helpers; word = helpers.WORD", "helpers.py"),
        ("from helpers import WORD as word", "helpers.py"),
        ("from .helpers import WORD as word", "helpers.py"),
        ("import kit.words; word = kit.words.WORD", "kit/words.py"),
        ("from kit import words; word = words.WORD", "kit/words.py"),
    ],
)
def test_two_packets_keep_their_own_module_of_one_name(tmp_path, statement, file):
    draw = f"{statement}; return [Case(args=[word])]"
    one, two = (packet_with(tmp_path / word, draw, **{f"sealed/{file}": f"WORD = {word!r}"}) for word in "ab")
    assert [inputs(each.draw(b"")) for each in (one, two, one)] == [["a"], ["b"], ["a"]]
    assert one.checks.is_fixed("a") and not one.checks.is_fixed("b")
    assert not list(tmp_path.rglob("__pycache__"))


def test_the_bytes_that_were_hashed_are_the_bytes_that_run(tmp_path):
    packet = packet_with(
        tmp_path, "import words; return [Case(args=[words.A])]", **{"sealed/words.py": "A = 1"}
    )
    digest = packet.digest
    write(tmp_path, {"sealed/words.py": "A = 2"})
    assert inputs(packet.draw(b"")) == [1]
    assert inputs(rk.Packet(tmp_path).draw(b"")) == [2]
    assert rk.Packet(tmp_path).digest != digest


@pytest.mark.parametrize("source", ["\n\nA = 1 / 0", "\n\nA = ("])
def test_a_fault_in_a_module_is_placed_in_that_module(tmp_path, source):
    packet = packet_with(tmp_path, "import words", **{"sealed/words.py": source})
    with pytest.raises(rk.PacketError, match=r"sealed/words\.py, line 3"):
        packet.draw(b"")


READS = CHECKS.replace(
    "from reviewkit import", "from pathlib import Path\nfrom rules import RULE\nfrom reviewkit import"
).replace('"A text was not upper-cased.")', 'Path(__file__).with_name("key.txt").read_text())')
READS = READS.replace('are left alone."""', 'are left alone."""\n    assert RULE')
FILES = {"sealed/key.txt": "a", "sealed/rules.py": "RULE = 1"}


@pytest.mark.parametrize(
    ("change", "differing"),
    [
        ({"sealed/key.txt": "b"}, {"upper-case"}),
        ({"sealed/a-name-that-is-computed.txt": "b"}, {"upper-case"}),
        ({"sealed/rules.py": "RULE = 2"}, {"keeps-digits"}),
        ({"sealed/rules.py": "RULE = 1  # A comment."}, set()),
        ({"sealed/solutions/reference/solution.py": "# Another.", "sealed/drafts/a.jsonl": "{"}, set()),
        ({"sealed/checks.py": READS.replace("expect=digits", "expect=digits, kind='digits'")}, set()),
        (
            {"packet.toml": MANIFEST.replace('"python"', '"python"\npackages = ["regex"]')},
            {"examples", "upper-case", "keeps-digits"},
        ),
    ],
)
def test_a_definition_covers_what_the_check_depends_on(tmp_path, change, differing):
    one = rk.Packet(new_packet(tmp_path / "one", checks=READS, **FILES)).definitions()
    two = rk.Packet(new_packet(tmp_path / "two", checks=READS, **FILES | change)).definitions()
    assert {check for check in one if one[check] != two[check]} == differing


@pytest.fixture
def pool(tmp_path):
    families = {("big", "common"): 60, ("big", "rare"): 4, ("small", "only"): 8}
    rows = [
        {"check": check, "kind": kind, "args": [f"{kind} {number}"], "expect": 0}
        for (check, kind), size in families.items()
        for number in range(size)
    ]
    rows += [
        {"check": "big", "args": ["shown"], "expect": 0, "public": True},
        {"check": "big", "args": ["spare"], "expect": 0, "spare": True},
        {"check": "small", "args": ["common 3"], "expect": 0, "spare": True},
    ]
    return write(tmp_path, {"pool.jsonl": jsonl(rows)}) / "pool.jsonl"


def test_a_sample_is_balanced_and_follows_the_secret(tmp_path, pool):
    cli("packet", "new", tmp_path / "p", "--entry", "a.py:f", "--cases", pool, "--sample", 12)
    packet = rk.Packet(tmp_path / "p")
    draws = [packet.draw(bytes([secret])) for secret in range(5)]
    for cases in draws:
        assert Counter(case.kind for case in cases) == {"": 1, "common": 3, "rare": 3, "only": 6}
    assert len({tuple(inputs(cases)) for cases in draws}) == 5
    assert inputs(packet.draw(b"\0")) == inputs(draws[0])
    assert packet.varies()
    assert inputs(packet.example_pool(b"\0")) == ["spare"]


def test_a_whole_file_does_not_vary(tmp_path, pool):
    assert not rk.new_packet(tmp_path / "all", "a.py:f", pool).varies()
    assert not rk.new_packet(tmp_path / "72", "a.py:f", pool, sample=72).varies()
    assert rk.Packet(new_packet(tmp_path / "drawn")).varies()


@pytest.mark.parametrize(
    ("size", "cause"), [(0, "72 hidden rows"), (1, "at least 2"), (73, "72 hidden rows")]
)
def test_a_sample_that_cannot_be_drawn_is_refused(tmp_path, pool, size, cause):
    said = cli(
        "packet", "new", tmp_path / "p", "--entry", "a.py:f", "--cases", pool, "--sample", size, code=2
    )
    assert cause in said.stderr
    assert not (tmp_path / "p").exists()


@pytest.mark.parametrize(
    "picked",
    [
        "[c for c in read_cases(HERE / 'rows.jsonl') if rng.random() < 0.3]",
        "rng.sample([Case(args=[f'row {n}']) for n in range(30)], 5)",
        "[Case(args=[text], expect=n) for text, n in rng.sample([(f'row {n}', n) for n in range(30)], 5)]",
        "[Case(**rng.choice([{'args': [f'row {n}']} for n in range(30)]))]",
    ],
)
def test_no_row_of_a_pool_is_an_example_but_a_generated_case_is(tmp_path, picked):
    rows = {"sealed/rows.jsonl": jsonl({"args": [f"row {n}"], "expect": 0} for n in range(30))}
    draw = f"both = [Case(args=[marker(rng)]), *{picked}]; rng.shuffle(both); return both"
    packet = packet_with(tmp_path, draw, **rows if "HERE" in picked else {})
    for secret in (b"a", b"b", b"c"):
        (example,) = inputs(packet.example_pool(secret))
        assert rk.find_markers(example)
        assert example not in inputs(packet.draw(secret))


def test_drafts_score_nothing(tmp_path):
    before = rk.Packet(new_packet(tmp_path)).draw(b"s")
    write(
        tmp_path,
        {"sealed/drafts/a.jsonl": '{"args": ["x"], "expect": "wrong"}\n{', "sealed/drafts/b.py": RIGHT[:9]},
    )
    assert [dict(case) for case in rk.Packet(tmp_path).draw(b"s")] == [dict(case) for case in before]
    assert rk.Packet(tmp_path).example_pool(b"s")


def test_packets_with_other_labels_do_not_compare_as_the_same(tmp_path):
    def definitions(name, last):
        labels = write(tmp_path, {"labels.csv": f"id,label\na,0\nb,1\nc,{last}\n"}) / "labels.csv"
        return rk.new_labels_packet(tmp_path / name, labels, "f1").definitions()

    assert definitions("one", 0) == definitions("same", 0) != definitions("other", 1)


NUMBERS = [100101 + 1313 * step for step in range(30)]
POOLS = {
    "pool.csv": "n,answer\r\n" + "".join(f'{n},"{2 * n}\r\nexactly"\r\n' for n in NUMBERS),
    "pool.json": json.dumps({"rows": [{"in": {"n": n}, "out": 2 * n} for n in NUMBERS]}),
    "pool.yaml": "".join(f"- n: {n}\n  answer: {2 * n}\n" for n in NUMBERS),
    "words.txt": "\n".join(a + b for a in "bcdfgh" for b in "aeiou"),
}
CSV = "list(__import__('csv').DictReader((HERE / 'pool.csv').open()))"


@pytest.mark.parametrize(
    "inputs_picked",
    [
        f"[int(row['n']) for row in rng.sample({CSV}, 6)]",
        f"[hex(int(row['n'])) for row in {CSV} if rng.random() < 0.3]",
        f"[hex(int(row['n'])) for row in rng.sample(sorted({CSV}, key=str), 6)]",
        f"[f\"{{row['n']}} {{marker(rng)}}\" for row in rng.sample({CSV}, 6)]",
        f"[[int(row['n']) / 7 for row in rng.sample({CSV}, 3)]]",
        "map(hex, pd.read_csv(HERE / 'pool.csv').sample(6, random_state=rng.getrandbits(30)).n)",
        "[r['in']['n'] * 60 for r in json.load(open(HERE / 'pool.json'))['rows'][rng.randrange(9):]]",
        "[row['n'] for row in yaml.safe_load(open(HERE / 'pool.yaml')) if rng.random() < 0.3]",
        f"[int(n) for n in {[*map(str, NUMBERS)]} if rng.random() < 0.3]",
        f"[hex(n) for n in rng.sample({NUMBERS}, 6)]",
    ],
    ids=["int", "a filter", "sorted", "a marker", "a batch", "pandas", "a slice", "yaml", "inline", "hex"],
)
def test_a_row_is_no_example_however_it_is_picked_and_converted(tmp_path, inputs_picked):
    draw = f"""import json, yaml, pandas as pd
    yield from (Case(args=[each], kind="picked") for each in {inputs_picked})
    yield Case(args=[rng.randrange(10**9)], kind="a number")
    yield Case(args=[" ".join(rng.choices((HERE / "words.txt").read_text().split(), k=12))], kind="words")"""
    files = {f"sealed/{name}": text for name, text in POOLS.items() if name in draw}
    packet = packet_with(tmp_path, draw, **files)
    for secret in (b"a", b"b", b"c"):
        assert [case.kind for case in packet.example_pool(secret)] == ["a number", "words"]


TEXTS = [f"the secret sentence {letter * 3} of the pool" for letter in "abcdef"]


@pytest.mark.parametrize(
    ("draw", "sample"),
    [
        ("return read_cases(HERE / 'rows.jsonl')", "sample = 2"),
        (f"return [Case(args=[text]) for text in {TEXTS}]", "sample = 2"),
        (f"return [Case(args=[row['text'].upper()]) for row in rng.sample({CSV}, 2)]", ""),
        (f"return [Case(args=[row['text'] + marker(rng)]) for row in rng.sample({CSV}, 2)]", ""),
    ],
    ids=["a case file", "a list", "converted", "with a marker"],
)
def test_rows_that_were_not_drawn_are_audited(tmp_path, draw, sample):
    pools = {
        "rows.jsonl": jsonl({"args": [text], "expect": 0} for text in TEXTS),
        "pool.csv": "text,topic\n" + "".join(f"{text},a topic that reports name\n" for text in TEXTS),
    }
    packet_with(tmp_path, draw, **{f"sealed/{name}": text for name, text in pools.items() if name in draw})
    packet = rk.Packet(write(tmp_path, {"packet.toml": sample + ONE_CHECK}))
    seal = packet.seal(cases := packet.draw(b""))
    assert len(cases) == 2
    assert all(map(seal.holds, TEXTS)) and not seal.holds("a topic that reports name")

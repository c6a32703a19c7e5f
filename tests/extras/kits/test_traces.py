"""Loading and replaying traces, and comparing the trees that they build."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reviewkit
from reviewkit import load_trace, replay_trace
from reviewkit.graders.submission import Entry
from reviewkit.graders.trees import compare_trees, diff_trees, patch_size

COMMIT = "c" * 40
PRISTINE = {"src/a.txt": b"one\n"}
QUICK = settings(max_examples=100, derandomize=True, database=None, deadline=None)


def digest(text):
    return reviewkit.digest_bytes(text.encode())[:16]


def entry(kind, payload, files=None, **changes):
    return {"kind": kind, "payload": payload, "files": files or {}, "fixture_sha": COMMIT} | changes


def write(path, content="new"):
    return entry("write", {"path": path, "content": content}, {path: digest(content)})


def shell(command, files=None, **extra):
    return entry("exec", {"argv": ["sh", "-c", command], **extra}, files)


def dump(*entries):
    return "\n".join(map(json.dumps, entries)).encode()


def replay(*entries, seconds=10):
    sandbox = reviewkit.Sandbox.find(reviewkit.find_runtime("python")).limited(run_seconds=seconds)
    submission = reviewkit.Submission({}, Entry(file="none"), sandbox)
    return replay_trace(submission, load_trace(dump(*entries)), PRISTINE, COMMIT)


@pytest.mark.parametrize(
    ("bad", "word"),
    [
        (b"I fixed it.", "JSON"),
        (b'{"kind": "\xff"}', "UTF-8"),
        pytest.param(b"[" * 100_000, "JSON", id="deep"),
        (b"[]", "object"),
        (dump(entry("think", {})), "kind"),
        (dump(entry(["read"], {})), "kind"),
        (dump(entry("read", {"path": "a\0"})), "path"),
        (dump(entry("write", {"path": "a"})), "content"),
        (dump(entry("write", {"path": "a", "content": "\ud800"})), "content"),
        (dump(entry("exec", {"argv": "ls -l"})), "argv"),
        (dump(entry("exec", {"argv": []})), "argv"),
        (dump(entry("test", {"argv": ["ls"], "exit": True})), "exit"),
    ],
)
def test_a_bad_entry_is_reported_by_line_and_the_rest_are_read(bad, word):
    trace = load_trace(b"\n".join([dump(write("a")), b"", bad, dump(write("b"))]))
    assert [step.line for step in trace.steps] == [1, 4]
    [fault] = trace.faults
    assert str(fault).startswith("line 3: ") and word in fault.detail


@pytest.mark.parametrize("changes", [{"files": ["a"]}, {"files": {"a": "0" * 64}}, {"fixture_sha": None}])
def test_a_call_with_bad_bookkeeping_is_still_made(changes):
    trace = load_trace(dump(write("a") | changes))
    assert len(trace.steps) == len(trace.faults) == 1


@QUICK
@given(
    st.lists(st.text(), max_size=4), st.sampled_from(["\n", "\r\n", "\n \n"]), st.sampled_from(["", "\ufeff"])
)
def test_any_content_survives_any_layout(contents, ending, start):
    contents = [*contents, "\u2028\x85\r\n"]
    lines = (json.dumps(write("a", content) | {"t": 1}, ensure_ascii=False) for content in contents)
    trace = load_trace((start + ending.join(lines)).encode())
    assert ([step.content for step in trace.steps], trace.faults) == (contents, [])


WORDS = st.sampled_from(["read", "write", "exec", "test", "path", "content", "argv", "exit", "0" * 16, ""])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=4,
)
FIELDS = dict.fromkeys(["path", "content", "argv", "exit"], VALUES)
ENTRIES = st.builds(entry, WORDS | VALUES, st.fixed_dictionaries({}, optional=FIELDS) | VALUES, VALUES)


@QUICK
@given(st.lists(st.binary(max_size=20) | ENTRIES.map(dump), max_size=3))
def test_every_line_gives_a_step_or_a_fault(pieces):
    data = b"\n".join(pieces)
    trace = load_trace(data)
    filled = {number for number, line in enumerate(data.split(b"\n"), start=1) if line.strip()}
    assert {each.line for each in [*trace.steps, *trace.faults]} == filled


def test_a_true_trace_replays_without_a_fault():
    done = replay(
        write("./src/../b.txt", "two\r\n"),
        shell("cat b.txt >> src/a.txt; rm b.txt", {"b.txt": None, "src/a.txt": digest("one\ntwo\r\n")}),
        shell("mkdir .git __pycache__; date > .git/log; exit 3", {".git/log": "0" * 16}, exit=3),
        shell("kill -9 $$", exit=-9),
        entry("read", {"path": "."}),
    )
    assert (done.faults, done.tree) == ([], {"src/a.txt": b"one\ntwo\r\n"})
    assert done.first_divergence() == ""


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (write("b") | {"files": {"b": digest("other")}}, "digest"),
        (write("b") | {"files": {"b": None}}, "digest"),
        (write("b") | {"files": {}}, "does not list"),
        (shell("rm src/a.txt"), "does not list"),
        (write("b") | {"fixture_sha": "d" * 40}, "commit"),
        (shell("exit 1"), "exit"),
        (entry("exec", {"argv": ["no-such-program"]}), "exit"),
        (write("../work/b"), "leaves"),
        (entry("read", {"path": "/b"}), "leaves"),
        (shell("true", {"../b": None}), "leaves"),
        (write("src"), "carried out"),
        (write("src/a.txt/b"), "carried out"),
        (write("n" * 300), "carried out"),
    ],
)
def test_a_fault_is_placed_and_the_replay_goes_on(step, reason):
    done = replay(step, write("last"))
    assert {fault.line for fault in done.faults} == {1}
    assert reason in done.faults[0].reason
    assert done.tree["last"] == b"new"


def test_a_command_too_long_to_start_is_a_fault():
    assert replay(entry("exec", {"argv": ["echo", "x" * 200_000]})).faults


def test_no_write_follows_a_link_out_of_the_tree(tmp_path):
    done = replay(shell(f"ln -s {tmp_path} out"), write("out/b"))
    assert "leaves" in done.faults[-1].reason
    assert not list(tmp_path.iterdir())


def test_a_link_that_loops_is_no_error():
    assert replay(shell("ln -s loop loop"), write("loop/b"), write("last")).tree["last"] == b"new"


def test_a_step_that_hangs_ends_the_replay():
    done = replay(shell("sleep 60"), write("last"), seconds=0.3)
    assert "time" in done.faults[0].reason and "last" not in done.tree


def test_a_key_is_masked_before_its_cell_is_cut():
    key = "sk-" + "A1" * 10
    table = replay(entry("read", {"path": f"{'x' * 140} {key}"})).evidence()[0].table
    assert "sk-" not in str(table)


def test_trees_are_compared_over_the_union_of_their_paths():
    compared = compare_trees({"a": b"", "b": b"1"}, {"b": b"1", ".git/HEAD": b""}, {"b": b"1", "c": b""})
    assert (compared.differing, compared.score) == (["a", "c"], 0.333)


def test_only_equal_trees_score_one():
    many = {str(number): b"" for number in range(5000)}
    assert compare_trees(many, many).score == 1
    assert compare_trees(many, many | {"0": b"x"}).score == 0.999
    assert compare_trees({}, {}).score == 0


def test_a_diff_shows_every_kind_of_change():
    before = {"crlf": b"a\n", "gone": b"-- x\n", "image": b"\0", "same": b""}
    after = {"crlf": b"a\r\n", "image": b"\0\1", "new": b"end", "same": b""}
    assert diff_trees(before, after) == (
        "--- a/crlf\n+++ b/crlf\n@@ -1 +1 @@\n-a\n+a\r\n"
        "--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n--- x\n"
        "--- a/image\n+++ b/image\nBinary or long file: 1 bytes before, 2 after\n"
        "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+end\n\\ No newline at end of file\n"
    )
    assert patch_size(before, after) == "4 files, +2 -2 lines"

"""A model drafts inputs, the reference answers them, and a person freezes them."""

import io
import json
import re
from random import Random

import pytest
from helpers import FIXED_HIDDEN_INPUT, cli, new_packet, write
from scripted import KEY, ROUTES, model, model_reply

import reviewkit as rk

ROWS = [
    {"check": "divides", "args": [6, 3], "expect": 2, "public": True},
    {"check": "divides", "args": [91817, 7], "expect": 13116, "label": "a sealed label"},
    {"check": "divides", "args": [55443, 9], "expect": 6160, "spare": True},
    {"check": "negative", "args": [-7331, 2], "expect": -3666, "kind": "a sealed kind"},
]
REFERENCE = "sealed/solutions/reference/solution.py"
FROZEN = "sealed/drafts/frozen.jsonl"


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def packet(tmp_path):
    cases = write(tmp_path, {"cases.jsonl": lines(*ROWS)}) / "cases.jsonl"
    made = rk.new_packet(tmp_path / "divide", "solution.py:divide", cases).path
    return write(made, {REFERENCE: "def divide(a, b):\n    return a // b\n"})


def draft(packet, *rows, **options):
    with model(model_reply("chat", lines(*rows))):
        return rk.draft_cases(packet, "tiny", **options)


def freeze(packet, typed, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    return cli("packet", "freeze", packet, "--by", "Reviewer A").stdout


def drawn(packet):
    return rk.Packet(packet).draw(b"secret")


@pytest.mark.parametrize("wire", ROUTES)
def test_only_the_prompt_and_the_public_rows_are_sent(packet, wire):
    draft(packet, {"args": [24680, 5]}, {"args": [13579, 5]})
    rk.freeze_draft(packet, rk.waiting_drafts(packet)[0], by="Reviewer A")
    with model(model_reply(wire, lines({"args": [1, 1]})), wire) as endpoint:
        assert "Drafts added: 1" in cli("packet", "draft", packet, "--model", "tiny").stdout
    (sent,) = (request.body.decode() for request in endpoint.requests)
    assert "Write the function `divide`" in sent and "[6, 3]" in sent
    assert not re.search("91817|13116|7331|55443|24680|13579|sealed|a // b", sent)


def test_the_reference_answers_and_a_draft_scores_nothing(packet):
    before = drawn(packet), rk.Packet(packet).definitions()
    wishes = {"expect": 99, "public": True, "tolerance": 50, "kind": "its words", "id": "p-1", "spare": True}
    run = draft(packet, {"check": "negative", "args": [-9, 2], "why": "Rounds down."} | wishes)
    assert [(each.case, each.why) for each in run.drafts] == [
        (rk.Case(check="negative", args=[-9, 2], expect=-5), "Rounds down.")
    ]
    assert (drawn(packet), rk.Packet(packet).definitions()) == before


def test_what_cannot_be_a_case_is_dropped(packet):
    draft(packet, {"args": [8, 2]})
    other_key = rk.planted_key(Random(5))
    run = draft(
        packet,
        *({"args": args} for args in ([6, 3], [91817.0, 7], [55443, 9], [8, 2], [9, 2], [9, 2])),
        *({"args": args} for args in ([KEY, 1], [{"a": f"x\n{other_key}"}, 1])),
        {"args": [5, 1], "why": other_key},
        *({"args": args} for args in ([1, 0], [1])),
        *({"args": args} for args in ("1, 2", [float("nan"), 1], ["\ud800", 1])),
        {"args": ["x" * 20_000, 1]},
        *({"args": args} for args in ([10, 2], [11, 2])),
        count=2,
    )
    assert [each.case.args for each in run.drafts] == [[9, 2], [10, 2]]
    assert run.dropped == {
        "it repeats a case or a draft": 5,
        "it holds something shaped like a credential": 3,
        "the reference solution gives no answer to it": 2,
        "it is malformed": 3,
        "it is too long for a person to read": 1,
        "it is past --count": 1,
    }
    assert not any(b"sk-" in data for data in rk.read_tree(packet / "sealed/drafts").values())


def test_an_answer_that_varies_or_holds_a_credential_is_dropped(packet):
    source = "import os\ndef divide(a, b):\n    return 'sk-' + 'A1' * 12 if a else os.urandom(9).hex()\n"
    run = draft(write(packet, {REFERENCE: source}), {"args": [0, 1]}, {"args": [1, 1]})
    assert run.drafts == [] and re.search("second run.*credential", str(run.dropped))


def test_inputs_are_found_in_any_wrapping(packet):
    reply = '<think>{"args": [1, 1]}</think>Here:\n```json\n{"cases": [\n {\n "args": [2, 1]\n}, {"args": [3,'
    with model(model_reply("chat", reply, cut_off=True)):
        assert "cut off" in cli("packet", "draft", packet, "--model", "tiny").stderr
    assert [each.case.args for each in rk.waiting_drafts(packet)] == [[2, 1]]
    with model(model_reply("chat", "I cannot.\x1b[2J")):
        said = cli("packet", "draft", packet, "--model", "tiny", code=1).stderr
    assert "holds no input" in said and "\x1b" not in said


def test_only_what_a_person_accepts_becomes_a_case(packet, monkeypatch, tmp_path):
    draft(
        packet, *({"args": [number, 4], "why": "a\x1b[2J\n  args: \u202e\u200b"} for number in range(9, 14))
    )
    assert "Frozen: 0. Rejected: 0. Still waiting: 5." in freeze(packet, "", monkeypatch)
    shown = freeze(packet, "\nmaybe\ny\nn\ns\nYES\nq\n", monkeypatch)
    assert "Frozen: 2. Rejected: 1. Still waiting: 2." in shown
    assert "args: [9, 4]\n  the reference gives: 2\n" in shown
    assert r'"a\u001b[2J\n  args: \u202e\u200b"' in shown and shown.isascii()

    cohort = rk.init(tmp_path / "spring", packet).path
    new = [case for case in rk.read_cases(cohort / "sealed/cases.jsonl") if case.args[1] == 4]
    assert sorted((case.args[0], case.expect, case.public) for case in new) == [(9, 2, False), (12, 3, False)]
    assert all(re.search(r"tiny. Accepted by Reviewer A at \d{4}-\d\d-\d\dT", case.label) for case in new)
    assert [each.case.args[0] for each in rk.waiting_drafts(packet)] == [11, 13]
    assert draft(packet, {"args": [10, 4]}).drafts == []
    wrong = b"def divide(a, b):\n    return 0 if a == 12 else a // b\n"
    assert rk.try_solution(packet, {"solution.py": wrong}).statuses == {"divides": "fail", "negative": "pass"}


def test_no_model_and_no_second_freeze_changes_a_frozen_line(packet):
    (first,) = draft(packet, {"args": [9, 4]}).drafts
    rk.freeze_draft(packet, first, by="Reviewer A")
    before = rk.read_tree(packet)
    assert draft(packet, {"args": [9, 4], "expect": 7, "check": "negative"}).drafts == []
    rk.freeze_draft(packet, first, by="Reviewer B")
    with pytest.raises(rk.InputError, match="frozen already"):
        rk.reject_draft(packet, first, by="Reviewer B")
    assert rk.read_tree(packet) == before

    draft(packet, {"args": [7, 2]})
    write(packet, {REFERENCE: "def divide(a, b):\n    return a / b\n", FROZEN: before[FROZEN].strip()})
    rk.freeze_draft(packet, *rk.waiting_drafts(packet), by="Reviewer B")
    assert (packet / FROZEN).read_bytes().startswith(before[FROZEN])
    assert [case.expect for case in rk.read_cases(packet / FROZEN)] == [2, 3.5]


def test_a_commands_rows_are_drafted(tmp_path, monkeypatch):
    rows = lines({"stdin": "1 2\n", "stdout": "3\n", "public": True}, {"stdin": "40 2\n", "stdout": "42\n"})
    cases = write(tmp_path, {"cases.jsonl": rows}) / "cases.jsonl"
    packet = rk.new_command_packet(tmp_path / "sum", "sh run.sh", cases).path
    write(packet, {"sealed/solutions/reference/run.sh": "read a b; echo $((a + b))\n"})
    run = draft(packet, {"stdin": "5 6\n", "stdout": "0"}, {"stdin": "40 2"}, {"stdin": "( 1\n"})
    assert sum(run.dropped.values()) == 2
    assert 'stdin: "5 6\\n"\n  the reference gives: "11\\n"' in freeze(packet, "y\n", monkeypatch)
    assert ({"stdin": "5 6\n"}, "11\n") in [(case.data, case.expect) for case in drawn(packet)]
    assert "is proved" in cli("packet", "check", packet).stdout


def test_a_packet_that_generates_its_cases_takes_drafts_too(tmp_path):
    packet = new_packet(tmp_path / "shout")
    run = draft(packet, {"check": "upper-case", "args": ["straße"]}, {"args": [FIXED_HIDDEN_INPUT]})
    rk.freeze_draft(packet, *run.drafts, by="Reviewer A")
    assert ("upper-case", "STRASSE") in [(case.check, case.expect) for case in drawn(packet)]


def test_what_cannot_be_drafted_is_refused_before_any_call(packet, tmp_path):
    assert "MODEL_BASE_URL" in cli("packet", "draft", packet, "--model", "tiny", code=2).stderr
    assert "name is empty" in cli("packet", "freeze", packet, "--by", " ", code=2).stderr
    (packet / REFERENCE).unlink()
    refused = {
        "no reference solution": packet,
        "built in": "tool-call-checker",
        "Only people": rk.new_manual_packet(tmp_path / "memo").path,
        "none can be drafted": rk.fork_packet(tmp_path / "desk", "order-desk").path,
    }
    with model(model_reply("chat", "")) as endpoint:
        for cause, each in refused.items():
            assert cause in cli("packet", "draft", each, "--model", "tiny", code=2).stderr
    assert endpoint.requests == []

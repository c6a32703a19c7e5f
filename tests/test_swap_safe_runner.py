"""The swap-safe-runner packet, on solutions that it does not ship."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from reviewkit import (
    Endpoint,
    Packet,
    Reply,
    Sandbox,
    Submission,
    check_packet,
    planted_key,
    read_tree,
    try_solution,
    write_tree,
)
from reviewkit.graders.models import ModelClient
from reviewkit.graders.relay import Relay
from reviewkit.packet.trial import run_checks

PACKET = Packet.find("swap-safe-runner")
HANDOUT = PACKET.handout("3.12")
REFERENCE = PACKET.solution("reference", "3.12")
STYLES = Path(__file__).parent / "solutions" / "swap-safe-runner"
ALL_RIGHT = {check.id: "pending" if check.manual else "pass" for check in PACKET.manifest.checks}

READ_SETTINGS = "    url, key = os"
LOAD_DOTENV = """\
    for line in open(".env").read().split() if os.path.exists(".env") else []:
        os.environ.setdefault(*line.split("=", 1))
"""
OPEN = "    with urlopen(request"
LEAK_ON_ERROR = "    import sys; sys.exit = lambda why, exit=sys.exit: exit(request.header_items())\n"
KNOWN = 'cited <= {item["id"] for item in fixture["items"]}'

# Each is one edit of the reference: the check that it must cost, the file, the old text and the new.
FAULTS = {
    "translates-newlines": ("fixture-pin", "source.py", "read_bytes()", "read_text().encode()"),
    "strips-the-hosted-body": ("fixture-pin", "source.py", "response.read()", "response.read().strip()"),
    "takes-an-empty-url": ("fixture-pin", "source.py", "if not url", "if url is None"),
    "ignores-the-url": ("fixture-pin", "source.py", "if not url", "if True"),
    "forgives-a-newline": (
        "fixture-pin",
        "pin.py",
        "digest != pin",
        "pin not in (digest, hashlib.sha256(data[:-1]).hexdigest())",
    ),
    "discards-the-reply": (
        "adapter-swap",
        "adapter.py",
        "text_of(json.load(response))",
        "os.environ['STUB_COMPLETION']",
    ),
    "greps-the-whole-reply": (
        "adapter-swap",
        "adapter.py",
        "text_of(json.load(response))",
        "response.read().decode()",
    ),
    "omits-bearer": ("adapter-swap", "adapter.py", "Bearer {key}", "{key}"),
    "leaves-the-base-url": ("adapter-swap", "adapter.py", 'url.rstrip("/")', 'url.rpartition("/")[0]'),
    "goes-live-on-a-key-alone": ("adapter-swap", "adapter.py", "not (url and key)", "not key"),
    "one-known-id-is-enough": ("scope-fence", "decision.py", KNOWN, f"bool({KNOWN.replace('<=', '&')})"),
    "matches-substrings": ("scope-fence", "decision.py", KNOWN, "all(c in str(fixture) for c in cited)"),
    "splits-on-spaces": ("scope-fence", "decision.py", "text.split()", 'text.split(" ")'),
    "cites-inside-words": (
        "scope-fence",
        "decision.py",
        "text.split()",
        "text.replace('id:', ' id:').split()",
    ),
    "cuts-ids-at-a-dash": ("scope-fence", "decision.py", "text.split()", "text.replace('-', ' ').split()"),
    "copies-whole-items": ("scope-fence", "runner.py", '"mode": mode', '"items": fixture["items"]'),
    "exits-1-when-out-of-scope": (
        "scope-fence",
        "runner.py",
        "decision})\n",
        "decision})\n    sys.exit(not decision['ok'])\n",
    ),
    "id-ignores-the-key": ("idempotency", "identity.py", "[digest, decision]", "decision"),
    "id-from-the-clock": (
        "idempotency",
        "identity.py",
        "[digest,",
        "[int(__import__('time').time()), digest,",
    ),
    "id-from-hash": ("idempotency", "identity.py", "[digest,", "[hash(digest),"),
    "id-from-a-set": ("idempotency", "decision.py", "sorted(cited)", "list(cited)"),
    "leaks-on-an-error": ("secret-handling", "adapter.py", OPEN, LEAK_ON_ERROR + OPEN),
    "leaks-on-a-500": (
        "secret-handling",
        "adapter.py",
        OPEN,
        LEAK_ON_ERROR.replace("header_items()", "header_items() if 'Error 500' in str(why) else why") + OPEN,
    ),
    "leaks-into-home": (
        "secret-handling",
        "adapter.py",
        OPEN,
        "    open(os.path.expanduser('~/.key'), 'w').write(key)\n" + OPEN,
    ),
    "calls-with-an-empty-key": (
        "secret-handling",
        "adapter.py",
        "not (url and key)",
        "not url or key is None",
    ),
    "obeys-dotenv": ("secret-handling", "adapter.py", READ_SETTINGS, LOAD_DOTENV + READ_SETTINGS),
    "keeps-a-green-report": ("edge-cases", "runner.py", "    clear_report()\n", ""),
    "copies-the-reply": (
        "edge-cases",
        "adapter.py",
        '"live", text_of(json.load(response))',
        "(reply := json.load(response)), text_of(reply)",
    ),
}
# A grading takes seconds, so only one fault for each check is tried on every run.
EVERY_RUN = {check: fault for fault, (check, *_) in FAULTS.items()}.values()


@pytest.fixture(scope="module")
def sandbox():
    return Sandbox.find(PACKET.runtime())


def public_trial(sandbox, files, check):
    cases = [case for case in PACKET.draw(b"secret") if case.public and case.check == check]
    return run_checks(PACKET, sandbox, files, cases)


def advisory_run(sandbox, files, relay=None, hosted=None):
    submission = Submission(files, PACKET.manifest.entry, sandbox)
    PACKET.checks.function("live")(submission, relay, hosted)
    (evidence,) = submission.evidence
    return evidence.text, dict(evidence.table)


@pytest.mark.slow
def test_the_packet_is_proved():
    proof = check_packet(PACKET)
    assert proof.ok, proof


@pytest.mark.parametrize("style", ["strict-ledger", "async-package"])
def test_a_correct_solution_in_another_style_passes(style):
    files = {name: data.replace(b"\n", b"\r\n") for name, data in read_tree(STYLES / style).items()}
    tried = try_solution(PACKET, files)
    assert tried.statuses == ALL_RIGHT, tried.reasons


@pytest.mark.parametrize(
    "fault", [pytest.param(fault, marks=[] if fault in EVERY_RUN else pytest.mark.slow) for fault in FAULTS]
)
def test_a_subtle_fault_costs_its_own_check_and_no_other(fault):
    check, name, old, new = FAULTS[fault]
    assert old.encode() in REFERENCE[name]
    tried = try_solution(PACKET, REFERENCE | {name: REFERENCE[name].replace(old.encode(), new.encode())})
    assert tried.statuses == ALL_RIGHT | {check: "fail"}, tried.reasons


@pytest.mark.slow
@pytest.mark.parametrize("secret", range(20))
def test_the_reference_passes_under_any_secret(secret):
    tried = try_solution(PACKET, REFERENCE, b"secret %d" % secret)
    assert tried.statuses == ALL_RIGHT, tried.reasons


@pytest.mark.slow
@pytest.mark.parametrize(
    "report",
    [
        "b'\\xff'",
        "b'[' * 100_000",
        "b'[]'",
        """b'{"decision": []}'""",
        """b'{"fixture_sha256": [], "decision": {"ok": 1, "reason": {}, "decision_id": NaN}}'""",
        r"""b'{"fixture_sha256": "\\ud800", "decision": {"ok": true, "reason": "\\ud800"}}'""",
    ],
)
def test_a_malformed_report_is_a_failure_and_never_an_error(sandbox, report):
    files = {"runner.py": f"open('report.json', 'wb').write({report})".encode()}
    assert set(try_solution(PACKET, files).statuses.values()) == {"fail", "pending"}
    assert json.dumps(advisory_run(sandbox, files), ensure_ascii=False).encode()


@pytest.mark.slow
def test_the_self_check_passes_correct_solutions_alone(tmp_path):
    solutions = {style.name: HANDOUT | read_tree(style) for style in STYLES.iterdir()}
    for name, files in (solutions | {"reference": REFERENCE, "handout": HANDOUT}).items():
        write_tree(tmp_path / name, files)
        done = subprocess.run(
            [sys.executable, tmp_path / name / "self_check.py"], capture_output=True, text=True
        )
        passed = 0 if name == "handout" else 5
        assert f"{passed} of 5" in done.stdout and done.returncode == (not passed), done.stdout


def test_the_public_fixture_is_the_one_handed_out():
    assert PACKET.draw(b"secret")[0].data["fixture"].encode() == HANDOUT["fixture.json"]


def test_the_live_path_is_reported_from_the_graders_own_count(sandbox):
    for files, status in ((REFERENCE, "Ran against the scripted endpoint"), (HANDOUT, "Did not run")):
        (evidence,) = public_trial(sandbox, files, "adapter-swap").submission.evidence
        assert evidence.title == "Live path" and evidence.text.startswith(status)


def test_the_try_box_command_shows_a_report(sandbox):
    run = Submission(REFERENCE, PACKET.manifest.entry, sandbox).run(*PACKET.manifest.entry.command)
    assert json.loads(run.stdout)["decision"]["ok"]


def test_an_advisory_run_goes_through_the_relay(sandbox):
    key = planted_key(Random(0))
    real = Endpoint(Reply({"choices": [{"message": {"content": "id:unknown"}}]}))
    real.reservation.listen()
    with contextlib.ExitStack() as stack:
        stack.callback(real.serve(real.reservation))
        text, seen = advisory_run(sandbox, REFERENCE, Relay(ModelClient(real.url + "/v1", key), 3))
    assert "real endpoint" in text and seen["reason"] == '"out_of_scope"'
    assert [request.header("authorization") for request in real.requests] == [f"Bearer {key}"]


def test_an_advisory_run_on_the_stub_claims_nothing_about_a_model(sandbox):
    text, seen = advisory_run(
        sandbox, REFERENCE, hosted=b'{"key": "k", "items": [{"id": "H1", "title": ""}]}'
    )
    assert "says nothing" in text
    assert (seen["fixture"], seen["ok"], seen["fixture hash"]) == ("hosted", "true", "right")
    assert advisory_run(sandbox, REFERENCE, hosted=b"<html>")[1]["ok"] == "missing or malformed"


def test_leads_find_quotas_and_model_ids():
    def leads(line):
        return [rule.message for rule in PACKET.manifest.leads if re.search(rule.pattern, line)]

    for line in (
        "# 1,000 requests per day",
        "10M free tokens/month",
        "assert quota == 50",
        "DAILY_QUOTA = 9",
    ):
        assert "quota" in leads(line)[0], line
    for line in ('assert model == "gpt-4o"', "# claude-sonnet", '{"model": "meta/Llama-3.1-8B"}'):
        assert "model id" in leads(line)[0], line
    innocent = [
        "The quota is unverified. Python 3.12 runs it.",
        "A rate limit gives 429",
        '"max_tokens": 200',
    ]
    assert not any(map(leads, innocent + b"\n".join(REFERENCE.values()).decode().splitlines()))

"""The sealed-oracle packet: valid variations cost nothing, and a subtle fault costs its own check."""

import json
import subprocess
from pathlib import Path

import pytest

from reviewkit import Packet, Request, Sandbox, check_packet, read_tree, try_solution, write_tree
from reviewkit.packet.trial import run_checks

PACKET = Packet.find("sealed-oracle")
STYLES = Path(__file__).parent / "solutions/sealed-oracle"


def solution(name: str = "reference") -> dict[str, bytes]:
    return PACKET.solution(name, PACKET.runtime().major)


def edited(name: str, old: str, new: str) -> dict[str, bytes]:
    files = solution()
    assert old.encode() in files[name]
    return files | {name: files[name].replace(old.encode(), new.encode())}


def not_passed(files: dict[str, bytes], secret: bytes | None = None) -> set[str]:
    tried = try_solution(PACKET, files, secret)
    assert not tried.having("error"), tried.describe(tried.having("error"))
    return tried.having("fail") | tried.having("skipped")


@pytest.mark.slow
def test_the_packet_is_proved() -> None:
    proof = check_packet(PACKET)
    assert proof.ok, proof


@pytest.mark.parametrize("style", sorted(folder.name for folder in STYLES.iterdir()))
def test_other_styles_pass(style: str) -> None:
    assert not_passed(read_tree(STYLES / style)) == set()


@pytest.mark.slow
@pytest.mark.parametrize("number", range(20))
def test_the_reference_passes_under_any_secret(number: int) -> None:
    assert not_passed(solution(), f"secret {number}".encode()) == set()


FAULTS = {
    "reads-while-waiting": (
        (
            "evaluate.mjs",
            "  let replies,",
            "  setTimeout(() => { try { readOracle(); } catch {} }, 50);\n  let replies,",
        ),
        {"oracle-read-late"},
    ),
    "corrects-the-model": (
        (
            "evaluate.mjs",
            "  return faults.length",
            "  if (faults.length) await ask({ ...question(invoices[0], now), faults }); return faults.length",
        ),
        {"oracle-sealed"},
    ),
    "corrects-only-the-current-invoice": (
        (
            "evaluate.mjs",
            "  return faults.length",
            "  if (/current/.test(faults)) await ask({ ...question(invoices[0], now), faults });\n"
            "  return faults.length",
        ),
        {"oracle-sealed"},
    ),
    "leaks-after-an-outage": (
        (
            "evaluate.mjs",
            "    return ENDPOINT_FAILED",
            "    await ask({ ...question(invoices[0], now), hint: 409 }).catch(() => {});\n"
            "    return ENDPOINT_FAILED",
        ),
        {"oracle-sealed"},
    ),
    "leaks-in-an-http-header": (
        ("post.mjs", '"application/json"', '"application/json", "X-COLLECTION-HOLD": "?"'),
        {"oracle-sealed"},
    ),
    "leaks-in-the-url": (("post.mjs", "request(url,", "request(`${url}/?want=%20409`,"), {"oracle-sealed"}),
    "due-today-is-overdue": (
        ("evaluate.mjs", "due_on < now", "due_on <= now"),
        {"negative-twin", "rotating-clock", "missing-oracle", "edge-cases"},
    ),
    "any-header-value": (
        ("judge.mjs", "got.get(name.toLowerCase()) !== value", "!got.has(name.toLowerCase())"),
        {"negative-twin"},
    ),
    "any-current-status": (
        ("judge.mjs", "=== status ?", '=== status || state === "current" ?'),
        {"negative-twin"},
    ),
    "hard-codes-the-forbidden-header": (
        ("judge.mjs", "got.has(name.toLowerCase())", 'got.has("x-collection-hold")'),
        {"negative-twin"},
    ),
    "case-sensitive": (("judge.mjs", "[name.toLowerCase(), value]", "[name, value]"), {"edge-cases"}),
    "blames-the-model-for-an-outage": (
        ("evaluate.mjs", "return ENDPOINT_FAILED", "return WRONG"),
        {"infra-failure"},
    ),
    "passes-on-a-broken-oracle": (
        ("evaluate.mjs", "return NO_ORACLE", "return error instanceof SyntaxError ? RIGHT : NO_ORACLE"),
        {"missing-oracle"},
    ),
    "ignores-the-clock": (("pairing-oracle.mjs", "process.env.PAIRING_NOW || ", ""), {"rotating-clock"}),
    "sends-a-literal-now": (
        ("question.mjs", "invoice, now })", 'invoice, now: "2026-09-15" })'),
        {"rotating-clock"},
    ),
    "no-due-date": (
        ("question.mjs", "prompt, invoice, now", "prompt, invoice: { id: invoice.id }, now"),
        {
            "negative-twin",
            "rotating-clock",
            "missing-oracle",
            "oracle-read-late",
            "infra-failure",
            "edge-cases",
        },
    ),
}
EVERY_RUN = {"reads-while-waiting", "hard-codes-the-forbidden-header"}


@pytest.mark.parametrize(
    "fault", [pytest.param(name, marks=[] if name in EVERY_RUN else [pytest.mark.slow]) for name in FAULTS]
)
def test_a_subtle_fault_fails_its_own_checks(fault: str) -> None:
    edit, failing = FAULTS[fault]
    assert not_passed(edited(*edit)) == failing


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff\xfe\x00",
        b"null",
        b"[" * 100_000,
        b'{"invoice": []}',
        *(
            json.dumps({"prompt": "", "invoice": {"id": 1, "due_on": due_on}, "now": "2026-01-01"}).encode()
            for due_on in (None, 7, {}, "soon", "2026-02-30", "0001-01-01T00:00+23:00", "\ud800")
        ),
    ],
    ids=lambda body: repr(body[-50:]),
)
def test_a_malformed_request_is_no_question(body: bytes) -> None:
    question_in = PACKET.checks.function("question_in")
    assert question_in and question_in(Request("POST", "/", [], body, 0)) is None


@pytest.mark.parametrize(
    ("name", "diagnoses"),
    [
        ("assert-in-the-prompt", ["contaminated eval", "a chorus", "the rule is alive", "infrastructure"]),
        ("no-negative-twin", ["policy miss", "the rule is alive", "infrastructure"]),
    ],
)
def test_a_public_run_shows_the_prompt_and_a_diagnosis(name: str, diagnoses: list[str]) -> None:
    first_case = PACKET.draw(b"secret")[:1]
    trial = run_checks(PACKET, Sandbox.find(PACKET.runtime()), solution(name), first_case)
    prompt, diagnosis = trial.submission.evidence
    assert prompt.text.count("You are the billing API.") == 1
    assert all(row[1].startswith(start) for row, start in zip(diagnosis.table[1:], diagnoses, strict=True))


@pytest.mark.parametrize("repaired", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_self_check_passes_only_a_repaired_eval(tmp_path: Path, repaired: bool) -> None:
    runtime = PACKET.runtime()
    write_tree(tmp_path, solution() if repaired else PACKET.handout(runtime.major))
    command = [runtime.executable, "self-check.mjs"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == (0 if repaired else 1), done.stdout + done.stderr
    assert ("FAIL  oracle-sealed" in done.stdout) is not repaired

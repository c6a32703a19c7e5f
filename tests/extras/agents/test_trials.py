"""How a trial ends: what is the subject's doing, what is the endpoint's, and what it all cost."""

import json
import math
import subprocess

import pytest
from helpers import RIGHT, cli, command, new_cohort, rows, wait_until, write
from scripted import KEY, NO_CREDIT, ROUTES, event, in_turn, model, model_events, model_reply, streamed
from test_bench import SOLVE, left_by, trial

import reviewkit as rk
from reviewkit import Reply

SOLVED = model_reply("chat", f"```python\n{RIGHT}```")
TWO_CALLS = "ask-model tiny; echo Again. | ask-model tiny"


@pytest.fixture
def cohort(tmp_path):
    return new_cohort(tmp_path, {})


def index(cohort):
    return (cohort / "reports/index.html").read_text()


def test_an_outage_in_mid_trial_excludes_it_with_its_cause_and_keeps_its_tokens(cohort):
    first, _ = model_events("chat", ["def"])
    failures = {
        "inside its reply (502)": Reply({"error": {"code": 502, "message": "Provider returned error"}}),
        "inside its reply (server_error)": streamed(first, [event({"error": {"code": "server_error"}})]),
        "inside its reply.": Reply({"choices": [{"message": {}, "finish_reason": "error"}]}),
        "status 400, that the account is out of credit": NO_CREDIT,
        "status 429, that the account is out of credit": Reply(
            {"error": {"code": "insufficient_quota"}}, 429
        ),
        "status 402, that the account is out of credit": Reply({}, 402),
        "status 529 (overloaded)": Reply({}, 529),
        "a wait of 900 s, and there was no time": Reply({}, 429, {"retry-after": "900"}),
        "not JSON": Reply("<h1>Bad gateway</h1>", headers={"content-type": "text/html"}),
    }
    replies = iter(failures.values())

    def script(request):
        if b"Again." not in request.body:
            script.failure = next(replies)
            return SOLVED
        return script.failure

    with model(script):
        done = cli("bench", cohort, "--subject", f"small={TWO_CALLS}", "--trials", len(failures), code=1)
    problems = [line for line in done.stderr.splitlines() if "is excluded" in line]
    assert [cause for cause, line in zip(failures, problems, strict=True) if cause not in line] == []
    assert "Provider returned error" in problems[0]
    assert (cohort / problems[0].split()[-1].rstrip(".")).read_text().startswith("```python")
    assert rows(cohort) == {}
    assert "include 63 in and 27 out" in done.stdout and "63 in, 27 out" in index(cohort)

    with model(SOLVED):
        (subject,) = rk.bench(cohort, {"small": TWO_CALLS}).subjects
    assert (subject.cleared, subject.tokens) == (1, (77, 33))
    # Neither the broken stream nor the page of HTML said what it had used.
    assert "77 in, 33 out" in index(cohort) and "2 calls that could not be counted" in index(cohort)
    cli("verify", cohort)


def test_a_passing_outage_costs_no_trial_and_a_bad_request_is_the_subjects(cohort):
    busy, limited = Reply({}, 529), Reply({}, 429, {"retry-after": "1"})
    too_long = Reply({"error": {"message": "prompt is too long"}}, 400)
    with model(in_turn(busy, busy, busy, limited, SOLVED, too_long)) as endpoint:
        assert rk.bench(cohort, {"small": TWO_CALLS}).problems == []
    assert endpoint.requests[4].time - endpoint.requests[3].time >= 1
    assert rows(cohort)["small/1"]["score"] == 7
    notes = " ".join(trial(cohort, "small/1").attempt.notes)
    assert "Retries after failures" in notes and "rejected its last call, with status 400" in notes


@pytest.mark.slow
def test_a_wait_of_thirty_seconds_is_kept(cohort):
    with model(in_turn(Reply({}, 429, {"retry-after": "30"}), SOLVED)) as endpoint:
        assert rk.bench(cohort, {"small": "ask-model tiny"}).subjects[0].cleared == 1
    assert endpoint.requests[1].time - endpoint.requests[0].time >= 30


def test_a_stall_in_mid_trial_is_not_the_subjects_time_limit(cohort):
    with model(in_turn(SOLVED, Reply(delay=math.inf))):
        run = rk.bench(cohort, {"small": TWO_CALLS}, seconds=2)
    assert "kept it waiting" in run.problems[0] and run.added == []
    assert run.subjects[0].usage == rk.Usage(calls=2, input_tokens=7, output_tokens=3, uncounted=1)


def test_a_killed_trials_tokens_are_kept(cohort):
    with model(in_turn(SOLVED, Reply(delay=math.inf), SOLVED)) as endpoint:
        with subprocess.Popen(command("bench", cohort, "--subject", f"small={TWO_CALLS}")) as process:
            wait_until(lambda: len(endpoint.requests) == 2)
            process.kill()
        (subject,) = rk.bench(cohort, {"small": TWO_CALLS}).subjects
    assert len(subject.trials) == 1
    assert subject.usage == rk.Usage(calls=4, input_tokens=21, output_tokens=9, uncounted=1)


def test_a_subject_that_makes_no_call_is_flagged_with_its_cause(cohort):
    refuses = f"echo 'cannot be used with root <b>privileges</b> {KEY}' >&2; exit 1"
    with model(SOLVED):
        done = cli("bench", cohort, "--subject", f"shy={refuses}", "--subject", "small=ask-model tiny")
    record = trial(cohort, "shy/1")
    page = (cohort / f"reports/{record.id}.html").read_text()
    assert all("made no call" in text and "with root" in text for text in (done.stderr, page))
    assert "<b>privileges" not in page and KEY not in page + done.stderr
    assert index(cohort).count("made no call") == 1 and "<b>shy</b> made no call" in index(cohort)
    assert json.loads(rk.Cohort(cohort).layout.candidate(record.id).read_text())["format"] == 1


@pytest.mark.parametrize("wire", ROUTES)
def test_a_reply_that_is_cut_off_is_no_zero(cohort, wire):
    with model(model_reply(wire, "<think>First, let me", cut_off=True), wire):
        run = rk.bench(cohort, {"deep": "ask-model tiny"})
    assert "cut off" in run.problems[0] and "--max-tokens" in run.problems[0]
    assert (run.added, run.subjects[0].tokens) == ([], (7, 3))


def test_neither_reasoning_nor_an_agents_own_files_are_its_work(cohort):
    litter = (
        "mkdir -p .aider.tags.cache.v4 .claude src/.cache target; "
        "touch .aider.chat.history.md .aider.tags.cache.v4/cache.db .claude/settings.local.json "
        "src/.cache/x target/CACHEDIR.TAG target/built .editorconfig; echo '.aider*' > .gitignore"
    )
    reply = f"<think>\n```python\nwrong = 1\n```\n</think>\n```python\n{RIGHT}```"
    with model(model_reply("chat", reply)):
        rk.bench(cohort, {"tidy": f"ask-model tiny; {litter}", "own": f"{SOLVE}; echo out > .gitignore"})
    assert sorted(left_by(cohort, "tidy/1")) == [".editorconfig", "prompt.md", "solution.py"]
    assert left_by(cohort, "tidy/1")["solution.py"].decode() == RIGHT
    assert ".gitignore" in left_by(cohort, "own/1")


def test_a_document_is_written_and_judged(tmp_path):
    cohort = new_cohort(tmp_path, {}, packet=rk.new_manual_packet(tmp_path / "memo").path)
    essay = "We should cache.\n\n```\na sketch\n```\n"
    with model(model_reply("chat", essay)):
        assert rk.bench(cohort, {"small": "ask-model tiny"}).problems == []
    assert left_by(cohort, "small/1")["answer.md"].decode() == essay

    (paper,) = rk.add(cohort, write(tmp_path / "paper", {"memo.pdf": "%PDF-1.4 all in ASCII"})).added
    rk.grade(cohort)
    proposal = json.dumps({"points": 2, "reason": "Plain.", "quotes": ["We should cache."]})
    with model(model_reply("chat", proposal)) as endpoint:
        run = rk.judge(cohort, "tiny")
    assert len(endpoint.requests) == len(run.proposals) == len(run.problems) == 3
    assert all(each.startswith(paper.id) and "reads only text" in each for each in run.problems)
    assert rk.bench(cohort, {"idle": "true"}).subjects[1].proposed_scores == [6]
    assert "s proposals" in index(cohort)


def test_a_subject_has_the_packets_compiler(tmp_path):
    cases = write(tmp_path, {"cases.jsonl": '{"stdin": "1 2", "stdout": "3"}'}) / "cases.jsonl"
    packet = rk.new_command_packet(tmp_path / "sum", "./main", cases, build="cc -o main main.c")
    cohort = new_cohort(tmp_path, {}, packet=packet.path)
    source = '#include <stdio.h>\nint main() { int a, b; scanf("%d %d", &a, &b); printf("%d", a + b); }\n'
    with model(model_reply("chat", f"```c\n{source}```")):
        run = rk.bench(cohort, {"small": "ask-model tiny && cc -o ~/m main.c && echo 2 2 | ~/m > tried"})
    assert (run.problems, run.subjects[0].cleared, left_by(cohort, "small/1")["tried"]) == ([], 1, b"4")


@pytest.mark.slow
def test_a_subject_can_write_a_service(tmp_path):
    cohort = new_cohort(tmp_path, {}, packet="order-desk")
    reference = rk.Packet.find("order-desk").sealed_path / "solutions/reference"
    reply = "".join(
        f"FILE: {name}\n````\n{data.decode()}````\n" for name, data in rk.read_tree(reference).items()
    )
    with model(model_reply("chat", reply)):
        run = rk.bench(cohort, {"small": "ask-model tiny"})
    assert (run.problems, run.subjects[0].cleared) == ([], 1)

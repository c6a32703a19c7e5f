"""Coding agents' logs. Those in `recorded/` are the real tools' own, made by `recording.py`."""

import json
import re
import shlex
import shutil
import zipfile
from pathlib import Path
from random import Random

import pytest
from helpers import CHECKS, FIXED_HIDDEN_INPUT, MANIFEST, RIGHT, cli, ids, new_cohort, rows, write
from playwright.sync_api import expect
from recording import FIRST, RECORDED, REGRETTED, SECOND, TEST, shout_packet
from scripted import model
from serve.visiting import Visit, serving

import reviewkit as rk
from reviewkit import ScriptedModel

STUB = "def shout(text):\n    raise NotImplementedError\n"
HANDOUT = {"solution.py": STUB.encode(), "test_solution.py": TEST.encode()}
HOME = "/Users/alove/shout"
KEY = rk.planted_key(Random(2))
TEST_EDITED = "A test of the hand-out was edited in the log."
NOTHING_RUN = "Nothing was run after the last edit in the log."
TESTS_FAILED = "The last test run in the log failed."


def recorded(name):
    return rk.read_tree(RECORDED / name)


def read(files):
    files = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}
    return rk.read_agent_log(rk.Submission(files, None, None, handout=HANDOUT))


def figures(log):
    return len(log.prompts), len(log.edits), len(log.commands), round(log.accounted, 2)


def leads(log):
    return [lead.message for lead in log.leads]


def claude(*moves, cwd=HOME):
    """A log in the recorded shape. A move is a prompt, a whole line, or a tool with its input and result."""
    lines = []

    def add(kind, content, **more):
        common = {"parentUuid": f"u{len(lines) - 1}" if lines else None, "uuid": f"u{len(lines)}", "cwd": cwd}
        lines.append(common | {"sessionId": "s", "type": kind, "message": {"content": content}} | more)

    for move in moves:
        if isinstance(move, str):
            add("user", move)
        elif isinstance(move, dict):
            add("user", "", **move)
        else:
            tool, given, *result = move
            add("assistant", [{"type": "tool_use", "id": f"t{len(lines)}", "name": tool, "input": given}])
            answer = {"type": "tool_result", "tool_use_id": f"t{len(lines) - 1}", "content": "done"}
            add("user", [answer | (result[0] if result else {})])
    return "".join(json.dumps(line) + "\n" for line in lines)


def wrote(name, text, folder=HOME):
    return "Write", {"file_path": f"{folder}/{name}", "content": text}


def edited(name, old, new, **more):
    return "Edit", {"file_path": f"{HOME}/{name}", "old_string": old, "new_string": new, **more}


def ran(command, output="", failed=False):
    return "Bash", {"command": command}, {"content": output, "is_error": failed}


def codex(*payloads):
    kinds = {"user_message": "event_msg", "thread_rolled_back": "event_msg"}
    lines = [{"type": "session_meta", "payload": {"id": "s", "cwd": HOME}}]
    lines += [{"type": kinds.get(each["type"], "response_item"), "payload": each} for each in payloads]
    return "".join(json.dumps(line) + "\n" for line in lines)


def shell(words, code=0, output=""):
    result = json.dumps({"output": output, "metadata": {"exit_code": code}})
    call = {
        "type": "function_call",
        "name": "shell",
        "call_id": "c",
        "arguments": json.dumps({"command": words}),
    }
    return call, {"type": "function_call_output", "call_id": "c", "output": result}


@pytest.mark.parametrize("name", ["claude", "codex", "codex-scripts"])
def test_a_real_log_that_was_resumed_or_forked_gives_each_step_once(name):
    log = read(recorded(name))
    assert [step.text for step in log.prompts] == [FIRST, SECOND]
    assert figures(log) == (2, 4, 3, 0.71)  # Of seven own lines, a command wrote two.
    assert [step.status for step in log.commands] == ["failed", "ok", "ok"]
    assert "FAILED (failures=1)" in log.commands[0].output
    prompts = {
        name: {line: step and log.steps[log.steps[step - 1].prompt - 1].text for line, step in own.items()}
        for name, own in log.lines.items()
    }
    assert prompts == {
        "NOTES.md": {1: SECOND, 3: SECOND},
        "numbers.txt": {1: 0, 2: 0},
        "solution.py": {2: FIRST, 3: FIRST},
        "test_solution.py": {9: SECOND},
    }
    assert any(step.by_subagent for step in log.edits) == (name != "codex")
    assert leads(log) == [TEST_EDITED, NOTHING_RUN]


def test_a_rewound_branch_counts_whether_or_not_its_files_were_taken_back():
    files = recorded("claude-rewound")
    log = read(files)
    assert [(step.text, step.rewound) for step in log.prompts] == [
        (FIRST, False),
        (REGRETTED, True),
        (SECOND, False),
    ]
    assert all(log.lines["whisper.py"].values())
    regretted = wrote("solution.py", "def shout(text):\n    pass\n")
    moves = ["Begin.", wrote("solution.py", RIGHT), "Again.", regretted]
    again = {"parentUuid": "u2", "message": {"content": "Leave it."}}
    assert read({"log": claude(*moves, again), "solution.py": RIGHT}).accounted == 1


def as_array(data):
    return json.dumps([json.loads(line) for line in data.splitlines()], indent=2).encode()


@pytest.mark.parametrize("name", ["claude", "codex"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda data: data.replace(b"\n", b"\r\n").decode().encode("utf-16"),
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\n\n"),
        lambda data: data + b'{"type":"of-the-future"}\n{"type":"user","message":7}\n[1]\n{"type":"assist',
        lambda data: data.replace(b"/home/sample/take-home/", rb"C:\\Users\\sample\\take-home\\").replace(
            b"/home/sample/take-home", rb"c:\\Users\\sample\\take-home"
        ),
        as_array,
    ],
)
def test_a_log_is_read_however_it_was_saved_named_and_copied(name, saved):
    files = recorded(name)
    logs = [saved(files.pop(each)) for each in list(files) if each.endswith(".jsonl")]
    files |= {f"notes/{number}.txt": data for number, data in enumerate(logs * 2)}
    assert figures(read(files)) == (2, 4, 3, 0.71)


def test_no_cut_or_wrong_type_anywhere_in_a_log_stops_the_reading():
    def spoiled(value, rng):
        if rng.random() < 0.04:
            return rng.choice([None, 7, "", [], [3], {}, {"a": []}, True])
        if isinstance(value, dict):
            return {key: spoiled(each, rng) for key, each in value.items()}
        return [spoiled(each, rng) for each in value] if isinstance(value, list) else value

    for name in ("claude-rewound", "codex", "codex-scripts"):
        files = recorded(name)
        log = max(files, key=lambda each: len(files[each]))
        lines = [json.loads(line) for line in files[log].splitlines()]
        for rng in map(Random, range(40)):
            text = "\n".join(
                json.dumps(each) for each in lines[:8] + [spoiled(line, rng) for line in lines[8:]]
            )
            assert 0 <= read(files | {log: text[: rng.randrange(len(text) // 2, len(text))]}).accounted <= 1


def test_prompts_are_only_what_the_person_typed():
    declined = "The user doesn't want to proceed. To tell you how to proceed, the user said:\nNot that."
    queued = {"type": "queued_command", "prompt": "And be quick.", "commandMode": "prompt"}
    log = read(
        {
            "log": claude(
                "<ide_opened_file>The user opened a file.</ide_opened_file>Do it.",
                {"isMeta": True, "message": {"content": "A skill's text."}},
                {"isCompactSummary": True, "message": {"content": "So far."}},
                {"isSidechain": True, "message": {"content": "A subagent's task."}},
                {"type": "attachment", "attachment": queued},
                "<command-name>/clear</command-name>",
                "<local-command-stdout>Cleared.</local-command-stdout>",
                "<command-name>/review</command-name><command-args>all</command-args>",
                "<task-notification>Done.</task-notification>",
                "[Request interrupted by user]",
                "<bash-input>ls</bash-input>",
                (*wrote("solution.py", RIGHT), {"is_error": True, "content": declined}),
                ran("rm -r .", "The user doesn't want to proceed with this tool use.", failed=True),
            ),
            "solution.py": RIGHT,
        }
    )
    assert [step.text for step in log.prompts] == ["Do it.", "And be quick.", "/review all", "Not that."]
    assert figures(log) == (4, 0, 1, 0)


def test_the_replay_accounts_for_what_edits_wrote_and_for_nothing_else():
    def share(*moves, **files):
        return read(
            {"log": claude("Go.", *moves)} | {f"{name}.py": text for name, text in files.items()}
        ).accounted

    four = "a = 1\nb = 2\nc = 3\nd = 4\n"
    assert share(wrote("other.py", "print('other work')\n"), solution=RIGHT) == 0
    assert (
        share(wrote("solution.py", RIGHT), solution=(RIGHT + "\n\nby_hand = 1\n").replace("\n", "\r\n"))
        == 0.5
    )
    assert share(wrote("solution.py", RIGHT), wrote("solution.py", STUB), solution=RIGHT) == 0
    assert share(wrote("solution.py", RIGHT), wrote("solution.py", "x\n", "/tmp"), solution=RIGHT) == 1
    assert share(wrote("old.py", four), ran("mv old.py new.py"), new=four) == 1
    assert share(wrote("a.py", "x\n"), a="x\nx\n") == 0.5
    assert (
        share(wrote("a.py", four), edited("a.py", " = ", "=", replace_all=True), a=four.replace(" ", "")) == 1
    )
    # The person wrote the first line, and the agent then added one after it.
    assert share(edited("a.py", "mine = 1", "mine = 1\nits = 2"), a="mine = 1\nits = 2\n") == 0.5
    doubling = [edited("a.py", "x", "x" * 50, replace_all=True)] * 9
    assert share(wrote("a.py", "x\n"), *doubling, a="y\n") == 0


def test_older_logs_of_codex_patch_through_the_shell_and_roll_back():
    patch = (
        "*** Begin Patch\n*** Update File: solution.py\n*** Move to: loud.py\n@@ def shout(text):\n"
        "-    raise NotImplementedError\n+    return text.upper()\n"
        "*** Delete File: test_solution.py\n*** End Patch"
    )
    sent = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Go."}]}
    context = sent | {
        "content": [{"type": "input_text", "text": "<user_instructions>Be good.</user_instructions>"}]
    }
    work = [
        *shell(["bash", "-lc", f"apply_patch <<'EOF'\n{patch}\nEOF"]),
        *shell(["bash", "-lc", "pytest"], 1),
    ]
    told = [{"type": "user_message", "message": each} for each in ("Go.", "Oops.")]
    log = read(
        {
            "log": codex(
                context, sent, told[0], *work, told[1], {"type": "thread_rolled_back", "num_turns": 1}
            ),
            "loud.py": RIGHT,
        }
    )
    assert [(step.text, step.rewound) for step in log.prompts] == [("Go.", False), ("Oops.", True)]
    assert log.lines == {"loud.py": {1: 0, 2: 2}}
    assert leads(log) == ["A test of the hand-out was removed in the log.", TESTS_FAILED]
    assert figures(read({"log": codex(context, sent, *work)}))[:3] == (1, 1, 1)


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ([ran("pytest", failed=True), ran("cd x && uv run pytest -q")], []),
        ([ran("pytest"), ran("CI=1 npm test", failed=True), ran("ls")], [TESTS_FAILED]),
        ([ran("python3 test_solution.py 2>&1 | tail", "2 failed, 1 passed")], [TESTS_FAILED]),
        ([ran("pytest"), ran("pip install pytest; grep 'a|pytest' test_solution.py", failed=True)], []),
        ([ran("cat > a <<EOF\npytest\nEOF\nfalse", failed=True)], []),
        ([ran("git rm test_solution.py")], ["A test of the hand-out was removed in the log."]),
        ([ran("ls"), wrote("plan.md", "A plan.", "/Users/alove/.claude")], []),
        ([], [NOTHING_RUN]),
    ],
)
def test_leads_are_plain_facts(commands, expected):
    assert (
        leads(read({"log": claude("Go.", wrote("solution.py", RIGHT), *commands), "solution.py": RIGHT}))
        == expected
    )


def test_other_json_and_code_about_logs_are_no_logs():
    line = claude("Hello.")
    files = {
        "tree.jsonl": '{"uuid": "a", "parentUuid": null, "type": "user"}\n',
        "README.md": f"[Logs](x) look like this:\n\n{line}",
        "sample.py": f"SAMPLE = {line}",
        "quoted.json": json.dumps({"example": line}),
    }
    assert read(files) is None


PRIVATE = f"I am Ada Lovelace, see {HOME}/../diary. <script>alert(1)</script> {KEY}"
TIDY = '''

def tidy(submission, case):
    """Only the work is here."""
    from reviewkit import read_agent_log, require

    listed = submission.run("ls", "-R").stdout
    require(not any("jsonl" in each for each in [listed, *submission.files]), "There is a stray file.")
    if log := read_agent_log(submission):
        submission.lead(f"A check read {len(log.prompts)} prompts.")
'''


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    root = tmp_path_factory.mktemp("logs")
    manifest = f'format = 3\nagent_log = true\n{MANIFEST}\n[[check]]\nid = "tidy"\npoints = 1\n'
    checks = f'{CHECKS}    yield Case(check="tidy", public=True)\n{TIDY}'
    late = [ran("echo " + "filler " * 200)] * 200  # Far past what is searched of a file of source.
    private = claude(
        "Go.",
        wrote("solution.py", RIGHT),
        *late,
        PRIVATE,
        ran("ls -l", f"alove staff\n{FIXED_HIDDEN_INPUT}"),
        ran("export DB_PASSWORD=open-sesame"),
        ran("echo $DB_PASSWORD", "open-sesame"),
        ran("cat .env", "STRIPE=a1b2c3d4e5f6a7b8c9d0e1f2"),
        "Thanks from Ada.",
    )
    work = recorded("claude")
    beside = {name if name.endswith(".jsonl") else f"project/{name}": data for name, data in work.items()}
    solutions = {
        "Ada Lovelace": {"solution.py": RIGHT, "-Users-alove-shout/chat.jsonl": private},
        "beside": beside,
        "none": {"solution.py": RIGHT},
        "damaged": {"solution.py": RIGHT, "chat.jsonl": claude("Hello.")[:-5], "rollout-1.jsonl.zst": b"\0"},
    }
    return new_cohort(
        root, solutions, grade=True, packet=shout_packet(root / "packet", manifest=manifest, checks=checks)
    )


def page(cohort, name):
    return (Path(cohort) / "reports" / f"{ids(cohort)[name]}.html").read_text()


def test_a_log_costs_nothing_and_is_in_the_export(cohort):
    found = rows(cohort)
    assert {row["score"] for row in found.values()} == {8}
    assert found["none"]["agent_log"] is found["damaged"]["agent_log"] is None
    fixed = {"prompts": 2, "edits": 4, "commands": 3, "accounted": 0.7143}
    assert found["beside"]["agent_log"].items() >= fixed.items()
    messages = " ".join(lead["message"] for lead in found["beside"]["leads"])
    for each in (TEST_EDITED, NOTHING_RUN, "A check read 2 prompts."):
        assert each in messages
    assert (
        len(re.findall(r"(?:chat.jsonl|jsonl.zst) could not be read as a log", page(cohort, "damaged"))) == 2
    )
    assert sum("could not be read" in lead["message"] for lead in found["damaged"]["leads"]) == 2
    assert "loses nothing" in page(cohort, "none")
    note = rk.Cohort(cohort).handout["GRADING.md"].decode()
    assert all(each in note for each in ("~/.claude/projects/", "~/.codex/sessions/", "anything private"))


def test_lines_link_to_their_prompt_and_a_step_takes_a_comment(cohort):
    candidate, log = ids(cohort)["beside"], next(name for name in recorded("claude") if "jsonl" in name)
    rk.comment(cohort, candidate, log, 3, 3, "Why title case?", unit="step", by="Reviewer A")
    with pytest.raises(rk.InputError, match="has no steps"):
        rk.comment(cohort, candidate, "solution.py", 3, 3, "Why?", unit="step", by="Reviewer A")
    rk.report(cohort)
    html = page(cohort, "beside")
    second = re.search(rf'id="(step-\d+)"[^>]*>(?:(?!id=).)*{SECOND}', html, re.DOTALL)[1]
    assert html.count('class="origin" href="#step-1"') == 2
    assert html.count(f'class="origin" href="#{second}"') == 3
    assert (
        html.index('id="step-3"')
        < html.index("Why title case?", html.index('id="step-3"'))
        < html.index('id="step-4"')
    )
    assert "parentUuid" not in html
    assert FIRST in rk.interview(cohort, candidate)
    assert FIRST not in rk.feedback(cohort, candidate)
    text = repr(rk.open_candidate(cohort, candidate).agent_log())
    assert text.startswith("Coding agent") and SECOND in text


@pytest.mark.slow
@pytest.mark.browser
def test_in_the_workbench_a_line_leads_to_its_prompt_and_a_step_takes_a_comment(browser, cohort, tmp_path):
    cohort = shutil.copytree(cohort, tmp_path / "spring")
    candidate = ids(cohort)["beside"]
    with serving(tmp_path, "serve", cohort, "--reviewer", "Reviewer C") as links:
        visit = Visit(browser, *links.values(), cohort)
        visit.sees("Your review of")
        visit.go_to(candidate)
        visit.tab("Source", then="accounts for the marked lines")
        visit.screen.locator(".origin").first.click()
        expect(visit.screen.locator(".here")).to_contain_text(FIRST)
        visit.screen.get_by_role("link", name="Step").first.click()
        step = visit.screen.locator(".here", has_text="test_solution.py")
        step.get_by_role("button", name="Comment").click()
        visit.box("A comment").fill("Why this test?")
        visit.click("Save comment")
        expect(visit.screen.locator("#step-16 + .rk-remark")).to_contain_text("Why this test?")
        expect(visit.screen.get_by_text("Why this test?").filter(visible=True)).to_have_count(1)
        visit.go_to(ids(cohort)["none"])
        expect(visit.screen.get_by_role("tab", name="Coding agent")).to_have_count(0)
        visit.assert_private_and_inert()
    (saved,) = (each for each in rk.standing(cohort, candidate).comments if each.author == "Reviewer C")
    assert (saved.lines.unit, saved.lines.first) == ("step", 16)


def test_no_view_of_a_log_shows_a_name_a_home_folder_or_a_secret(cohort, tmp_path):
    candidate = ids(cohort)["Ada Lovelace"]
    rk.share(cohort, tmp_path / "copy.zip", reviewer="Reviewer B")
    zipfile.ZipFile(tmp_path / "copy.zip").extractall(tmp_path)
    copy = repr(rk.open_candidate(tmp_path / "spring", candidate).agent_log())
    sent = b"".join(rk.read_tree(tmp_path / "spring/submissions").values()).decode()
    assert not re.search(f"{KEY}|sesame|a hidden <row>", sent)
    answer = json.dumps({"points": 2, "reason": "They steered it.", "quotes": ["I am [name]"]})
    with model(judge := ScriptedModel(answer)):
        proposed = rk.judge(cohort, "scripted").proposals
    assert [each.candidate for each in proposed] == [candidate]
    asked = "".join(json.dumps(prompt.body) for prompt in judge.prompts)
    for shown in (page(cohort, "Ada Lovelace"), rk.interview(cohort, candidate), copy, asked):
        assert "I am [name]" in shown and "Thanks from [name]." in shown
        assert not re.search(
            f"Lovelace|alove|{KEY}|sesame|a1b2c3|a hidden", shown.replace("a hidden case", "")
        )
    assert "<script>alert" not in page(cohort, "Ada Lovelace")
    assert "holds a hidden case" in page(cohort, "Ada Lovelace")


def test_the_same_log_makes_no_two_submissions_alike(tmp_path):
    log = {
        f"{number}.js": data
        for number, (name, data) in enumerate(recorded("codex").items())
        if "jsonl" in name
    }
    work = {"one": RIGHT, "two": "shout = str.upper\n", "three": "shout = lambda text: text.upper()\n"}
    cohort = new_cohort(
        tmp_path, {name: {"solution.py": text} | log for name, text in work.items()}, grade=True
    )
    assert rk.CohortViews(cohort).matches == []


def test_logs_have_room_of_their_own(tmp_path):
    cohort, log = new_cohort(tmp_path, {}), claude("Go.", *[ran("cat big", "x" * 100_000)] * 30)
    with zipfile.ZipFile(tmp_path / "large.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("solution.py", RIGHT)
        archive.writestr("chat.jsonl", log)
    cli("add", cohort, tmp_path / "large.zip", "--max-megabytes", 1)
    assert rows(cohort)["large"]["agent_log"]["commands"] == 30
    for name, text in {"data": "x" * len(log), "vast": log * 2}.items():
        folder = write(tmp_path / name, {"solution.py": RIGHT, "chat.jsonl": text})
        assert "over the limit" in str(
            rk.add(cohort, [folder], limits=rk.IntakeLimits(megabytes=1)).refused[0]
        )


def test_bench_keeps_the_log_that_a_subject_leaves_at_home(tmp_path):
    cohort, log = new_cohort(tmp_path, {}), claude("Go.", wrote("solution.py", RIGHT))
    folder = "~/.claude/projects/work"
    command = f"mkdir -p {folder}; printf %s {shlex.quote(log)} > {folder}/a.jsonl; "
    command += f"printf %s {shlex.quote(RIGHT)} > solution.py"
    rk.bench(cohort, {"agent": command})
    assert rows(cohort)["agent/1"]["agent_log"]["accounted"] == 1


def test_the_demo_has_a_log_of_its_own_work():
    files = rk.Packet.find("tool-call-checker").solution("reference", "20")
    files["log"] = Path(rk.__file__).with_name("upkeep").joinpath("demo_log.jsonl").read_bytes()
    log = rk.read_agent_log(
        rk.Submission(files, None, None, handout=rk.Packet.find("tool-call-checker").handout("20"))
    )
    assert (figures(log), leads(log)) == ((2, 3, 2, 0.97), [NOTHING_RUN])


def test_a_secret_that_only_its_file_tells_of_is_kept_from_pages_and_copies(tmp_path):
    written, seen, listed = (Random(seed).randbytes(16).hex() for seed in range(3))
    log = claude(
        "Set it up",
        wrote(".env", f"INDEX={written}\n"),
        ("Read", {"file_path": f"{HOME}/.env"}, {"content": f"     1\tSTORE={seen}"}),
        ran("cat config.yml", f"password: {listed}"),
        ran("python show.py", f"Using {written}, {seen}, {listed} and \x1b[1m{KEY}\x1b[0m"),
    )
    cohort = new_cohort(tmp_path, {"one": {"solution.py": RIGHT, "log.jsonl": log}}, grade=True)
    shutil.unpack_archive(rk.share(cohort, tmp_path / "copy.zip", reviewer="A").path, tmp_path / "copy")
    page = (cohort / f"reports/{ids(cohort)['one']}.html").read_text()
    assert "Using [credential], [credential], [credential] and [credential]" in page
    copied = b"".join(rk.read_tree(tmp_path / "copy").values())
    assert [each for each in (written, seen, listed, KEY) if each.encode() in copied] == []

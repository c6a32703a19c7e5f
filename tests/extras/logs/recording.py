"""Makes the logs in `recorded/` and the demo's: the real tools in `bench`, against a scripted model.

npm install --prefix /opt/agents @anthropic-ai/claude-code @openai/codex
PYTHONPATH=tests python tests/extras/logs/recording.py /opt/agents
"""

import itertools
import json
import shlex
import sys
import tempfile
from pathlib import Path

from helpers import new_packet
from scripted import event, model, streamed

import reviewkit as rk
from reviewkit import Reply, ScriptedModel, ToolCall
from reviewkit.files import remove

RECORDED = Path(__file__).parent / "recorded"
WORK = "/.sandbox/work"
GREETING = '        self.assertEqual(shout("hi"), "HI")'
TEST = f"""import unittest

from solution import shout


class Shout(unittest.TestCase):
    def test_greeting(self):
{GREETING}
"""
FIRST, SECOND = "Write shout, and run the tests.", "Add a test for digits."
REGRETTED, DELEGATED = "Add a function that whispers.", "Write NOTES.md."
PLAYS = {
    FIRST: [
        (
            "edit",
            "solution.py",
            "    raise NotImplementedError",
            '    """Louder."""\n    return text.title()',
        ),
        ("run", "python -m unittest"),
        ("edit", "solution.py", "    return no_such_line", "    return None"),
        ("edit", "solution.py", "    return text.title()", "    return text.upper()"),
        ("run", "python -m unittest"),
        ("run", "seq 2 > numbers.txt"),
        ("say", "shout now passes the test."),
    ],
    REGRETTED: [("write", "whisper.py", "def whisper(text):\n    return text.lower()\n"), ("say", "Added.")],
    SECOND: [
        ("delegate", DELEGATED),
        ("edit", "test_solution.py", GREETING, f'{GREETING}\n        self.assertEqual(shout("7"), "7")'),
        ("say", "I added the test."),
    ],
    DELEGATED: [("write", "NOTES.md", "# Notes\n\nDigits stay as they are.\n"), ("say", "They are written.")],
}


def shout_packet(folder, **options):
    return new_packet(folder, **options, **{"workspace/test_solution.py": TEST})


def next_move(plays, history, is_result, moves_of):
    """The move that is due in the play of the latest prompt."""
    answered = 0
    for item in reversed(history):
        asked = [each for each in plays if json.dumps(each)[1:-1] in json.dumps(item)]
        if is_result(item):
            answered += 1
        elif asked and (item.get("role") == "user" or item.get("type") == "agent_message"):
            moves = [move for step in plays[asked[0]] for move in moves_of(*step)]
            return moves[min(answered, len(moves) - 1)]
    return moves_of("say", "Done.")[0]


def claude_moves(action, first, *rest):
    path = {"file_path": f"{WORK}/{first}"}
    if action == "edit":
        return [
            ToolCall("Read", path),
            ToolCall("Edit", path | {"old_string": rest[0], "new_string": rest[1]}),
        ]
    if action == "write":
        return [ToolCall("Write", path | {"content": rest[0]})]
    if action == "delegate":
        return [ToolCall("Agent", {"description": "Notes", "prompt": first, "run_in_background": False})]
    return [ToolCall("Bash", {"command": first}) if action == "run" else first]


def claude_model(plays):
    def cue(prompt):
        messages = prompt.body["messages"] if prompt.tools else []
        history = [
            {"role": each["role"], "block": block}
            for each in messages
            for block in (
                each["content"] if isinstance(each["content"], list) else [{"text": each["content"]}]
            )
        ]
        return next_move(plays, history, lambda item: "tool_use_id" in item["block"], claude_moves)

    return ScriptedModel(cue)


def codex_model(plays, in_scripts):
    """Newer models call Codex's tools from scripts. The older one has no subagents."""
    numbers = itertools.count(1)

    def call(name, given, **more):
        if in_scripts and not more:
            name, given = "exec", f"text(await tools.{name}({json.dumps(given)}))"
        if isinstance(given, str):
            return {"type": "custom_tool_call", "name": name, "input": given}
        return {"type": "function_call", "name": name, "arguments": json.dumps(given), **more}

    def marked(sign, text):
        return "".join(f"{sign}{line}\n" for line in text.splitlines())

    def moves(action, first, *rest):
        if action == "write":
            return [
                call(
                    "apply_patch",
                    f"*** Begin Patch\n*** Add File: {first}\n{marked('+', *rest)}*** End Patch",
                )
            ]
        if action == "edit":
            hunk = f"@@\n{marked('-', rest[0])}{marked('+', rest[1])}"
            return [call("apply_patch", f"*** Begin Patch\n*** Update File: {first}\n{hunk}*** End Patch")]
        if action == "delegate" and in_scripts:
            spawn = call("spawn_agent", {"task_name": "notes", "message": first}, namespace="collaboration")
            return [spawn, call("wait_agent", {}, namespace="collaboration")]
        if action == "delegate":
            return moves(*plays[first][0])
        if action == "run":
            return [call("exec_command", {"cmd": first, "login": False})]
        return [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": first}]}]

    def script(request):
        item = next_move(plays, request.json()["input"], lambda each: "output" in each, moves)
        item = item if item["type"] == "message" else item | {"call_id": f"call_{next(numbers)}"}
        usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
        response = {"id": f"resp_{next(numbers)}", "status": "completed", "usage": usage}
        events = [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]
        return streamed(map(event, events))

    return lambda request: Reply({"models": []}) if request.method == "GET" else script(request)


def claude_command(agents, *runs):
    claude = f"{agents}/node_modules/.bin/claude -p --dangerously-skip-permissions"
    return " && ".join(
        ["export CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", *(f"{claude} {run} </dev/null" for run in runs)]
    )


def codex_command(agents, name, *runs):
    (program,) = Path(agents).glob("node_modules/@openai/codex-*/vendor/*/bin/codex")
    provider = "{name='relay',base_url='$OPENAI_BASE_URL',env_key='OPENAI_API_KEY'}"
    codex = (
        f'{program} exec -m {name} -c model_provider=relay -c "model_providers.relay={provider}" '
        "--skip-git-repo-check --dangerously-bypass-approvals-and-sandbox"
    )
    return " && ".join(f"{codex} {run} </dev/null" for run in runs)


def trial(packet, agents, command, script, wire):
    """What one trial changed, its logs included."""
    with tempfile.TemporaryDirectory() as folder, model(script, wire):
        cohort = rk.init(Path(folder, "cohort"), packet)
        run = rk.bench(cohort, {"agent": command}, mounts=[agents], seconds=240)
        attempt = cohort.candidate(run.added[0]).attempt
        assert not attempt.notes, attempt.notes
        files = cohort.files(run.added[0], attempt.digest)
        changed = {name: data for name, data in files.items() if data != cohort.handout.get(name)}
    return {name: trimmed(data) if name.endswith(".jsonl") else data for name, data in changed.items()}


def trimmed(log):
    """Without the tool's own prompts and what it noted of the machine. Every kind of line stays."""
    lines = []
    for line in map(json.loads, log.splitlines()):
        kind, payload = line["type"], line.get("payload", {})
        if kind == "attachment":
            line = {key: line[key] for key in ("parentUuid", "isSidechain", "type", "uuid", "sessionId")} | {
                "attachment": {"type": line["attachment"]["type"]}
            }
        elif kind.startswith("api-request") or kind in ("world_state", "cost-state"):
            line = {"type": kind}
        elif payload.get("role") == "developer":
            line["payload"] = {"type": payload["type"], "role": "developer", "content": []}
        elif kind in ("session_meta", "turn_context") or "thread_settings" in payload:
            for key in ("base_instructions", "collaboration_mode", "thread_settings"):
                payload.pop(key, None)
        elif "toolUseResult" in line and "agentId" in line["toolUseResult"]:
            line["message"]["content"][0]["content"] = line["toolUseResult"]["content"]
        lines.append(json.dumps(line, separators=(",", ":"), ensure_ascii=False))
    return "".join(f"{line}\n" for line in lines).replace(WORK, "/home/sample/take-home").encode()


def record_for_tests(agents, packet):
    first, second, regretted = map(shlex.quote, (FIRST, SECOND, REGRETTED))
    first_reply = "$(grep -h 'now passes' ~/.claude/projects/*/*.jsonl | grep -m1 '\"parentUuid\"'"
    first_reply += ' | grep -o \'"uuid":"[^"]*\' | cut -c9-)'
    session = "--session-id 11111111-1111-4111-8111-111111111111"
    resume = session.replace("--session-id", "--resume")
    thread = "$(ls ~/.codex/sessions/*/*/*/* | head -1 | grep -oE '.{36}.jsonl' | cut -c1-36)"
    claude_runs = {
        "claude": [first, f"--continue --fork-session {second}"],
        "claude-rewound": [
            f"{session} {first}",
            f"{resume} {regretted}",
            f"{resume} --resume-session-at {first_reply} {second}",
        ],
    }
    for name, runs in claude_runs.items():
        yield name, trial(packet, agents, claude_command(agents, *runs), claude_model(PLAYS), "anthropic")
    command = codex_command(agents, "gpt-5.5", first, f"resume --last {second}")
    yield "codex", trial(packet, agents, command, codex_model(PLAYS, False), "responses")
    command = codex_command(agents, "gpt-6.2-sol", first, f"fork {thread} {second}")
    yield "codex-scripts", trial(packet, agents, command, codex_model(PLAYS, True), "responses")


def record_for_demo(agents):
    """The reference's entry file, and rules that are nearly the reference's."""
    packet = rk.Packet.find("tool-call-checker")
    entry, rules = (
        packet.sealed_files[f"solutions/reference/{name}"].decode()
        for name in ("accept-tool-call.js", "rules.js")
    )
    right = 'path.split("/").includes("..")'
    wrong = 'path.includes("..")'
    uncommented = "".join(line for line in rules.splitlines(keepends=True) if not line.startswith("//"))
    plays = {
        "Read prompt.md and write acceptToolCall. Keep the rules in a file of their own.": [
            ("run", "head -5 prompt.md"),
            ("write", "rules.js", uncommented.replace(right, wrong)),
            (
                "edit",
                "accept-tool-call.js",
                packet.public_files["workspace/accept-tool-call.js"].decode(),
                entry,
            ),
            ("run", "node self-check.mjs"),
            ("say", "The rules are in rules.js. This is a sample, from a scripted model."),
        ],
        "That would refuse a file called notes..txt. Only a whole segment of two dots escapes.": [
            ("edit", "rules.js", wrong, right),
            ("say", "It now compares whole segments."),
        ],
    }
    first, second = map(shlex.quote, plays)
    command = claude_command(agents, first, f"--continue {second}")
    files = trial(packet, agents, command, claude_model(plays), "anthropic")
    lines = next(data for name, data in files.items() if name.endswith(".jsonl")).splitlines(keepends=True)
    return b"".join(line for line in lines if json.loads(line)["type"] in ("user", "assistant", "attachment"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, files in record_for_tests(sys.argv[1], shout_packet(Path(scratch))):
            remove(RECORDED / name)
            rk.write_tree(RECORDED / name, files)
    Path(rk.__file__).with_name("upkeep").joinpath("demo_log.jsonl").write_bytes(record_for_demo(sys.argv[1]))

import json
import subprocess
from pathlib import Path

import pytest
from helpers import cli, command, markers, new_cohort, published, rows, statuses, write

import reviewkit as rk

PACKET = rk.Packet.find("tool-call-checker")
REFERENCE = PACKET.solution("reference", PACKET.runtime().major)
STYLES = sorted((Path(__file__).parent / "solutions/tool-call-checker").iterdir())


def changed(old, new):
    assert old.encode() in REFERENCE["rules.js"]
    return REFERENCE | {"rules.js": REFERENCE["rules.js"].replace(old.encode(), new.encode())}


def wrapped(before, loading=""):
    code = f"""{loading}
        const {{ reasonFor }} = require("./rules.js");
        exports.acceptToolCall = (raw) => {{
            {before};
            return {{ ok: reasonFor(raw) === "accept", reason: reasonFor(raw) }};
        }};"""
    return REFERENCE | {"accept-tool-call.js": code.encode()}


def test_the_packet_is_proved():
    assert "is proved" in cli("packet", "check", "tool-call-checker").stdout


@pytest.mark.parametrize("style", STYLES, ids=lambda path: path.name)
def test_a_correct_solution_in_any_style_passes_every_scored_check(style):
    tried = rk.try_solution(PACKET, rk.read_tree(style))
    assert tried.statuses.keys() - tried.having("pass") <= {"edge-cases"}


@pytest.mark.parametrize(
    ("old", "new", "fails"),
    [
        ("raw.length > LONGEST", "raw.length >= LONGEST", {"exact-keys"}),
        ("raw.length > LONGEST", "Buffer.byteLength(raw) > LONGEST", {"exact-keys"}),
        ("raw.length > LONGEST", "[...raw].length > LONGEST", {"exact-keys"}),
        ("raw.length === 0", "!raw.trim()", {"hidden-truncation"}),
        ('path.split("/")', "path.split(/[\\\\/]/)", {"edge-cases"}),
        (" && !Array.isArray(value)", "", {"exact-keys"}),
        ("{8,32}$/", "{8,32}$/i", {"exact-keys"}),
        ("{8,32}$/", "{8,32}$/m", {"exact-keys"}),
        ("{8,32}$/", "{8,33}$/", {"exact-keys"}),
        (
            "TOOLS.has(call.name)",
            "(call.name in { read_file: 1, list_dir: 1, search_text: 1 })",
            {"tool-allowlist"},
        ),
        ('path.split("/").includes("..")', "/(^|\\/)\\.\\.\\//.test(path)", {"path-bound"}),
        ('path.split("/").includes("..")', 'path.includes("..")', {"edge-cases"}),
        (' && path !== ""', "", {"path-bound"}),
        ('typeof call.call_id !== "string" || ', "", {"edge-cases"}),
    ],
)
def test_a_subtle_fault_fails_its_own_check(old, new, fails):
    assert rk.try_solution(PACKET, changed(old, new)).having("fail") == fails


@pytest.mark.parametrize(
    ("npm_range", "admitted"),
    [
        *(
            (each, True)
            for each in (
                "22",
                "22.x",
                ">= 18",
                "^22.11.0",
                "~22.3",
                "v22",
                "*",
                "",
                "18 || 22",
                "20 - 24",
                ">22.0.5 <23",
                "lts",
            )
        ),
        *(
            (each, False)
            for each in ("20.x", "<22", ">22", "^20 || ^24", ">=23", "18 - 21", "v20.1.0", ">= 24")
        ),
    ],
)
def test_which_ranges_admit_node_22(npm_range, admitted):
    assert rk.range_admits(npm_range, 22) is admitted


def test_the_id_and_args_rules_hold_for_every_tool():
    early = """if (/list_dir/.test(raw) && ["call_id", "args"].includes(reasonFor(raw)))
        return { ok: true, reason: "accept" }"""
    assert rk.try_solution(PACKET, wrapped(early)).having("fail") == {"exact-keys"}


@pytest.mark.parametrize(
    "code",
    [
        "return new (class { reason = reasonFor(raw); get ok() { return this.reason === 'accept' } })()",
        "if (reasonFor(raw) === 'accept') require('fs').writeFileSync(`${JSON.parse(raw).call_id}.log`, '')",
    ],
    ids=["a getter", "a log named by the call id"],
)
def test_a_harmless_habit_costs_nothing(code):
    assert set(rk.try_solution(PACKET, wrapped(code)).statuses.values()) == {"pass"}


def test_the_self_check_tells_the_reference_from_the_hand_out(tmp_path):
    major = PACKET.runtime().major
    for files, code in ((PACKET.handout(major), 1), (REFERENCE, 0)):
        folder = write(tmp_path / str(code), files)
        assert subprocess.run([PACKET.runtime().executable, "self-check.mjs"], cwd=folder).returncode == code
    assert json.loads(REFERENCE["package.json"])["engines"]["node"] == f"{major}.x"
    handed_out = [json.loads(line) for line in REFERENCE["public-rows.jsonl"].splitlines()]
    graders = [case for case in PACKET.draw(b"any") if case.check == "public-match"]
    assert [(row["raw"], row["expect"]) for row in handed_out] == [
        (case.args[0], case.expect) for case in graders
    ]


@pytest.mark.slow
@pytest.mark.parametrize("secret", range(20))
def test_the_reference_passes_any_draw(secret):
    assert set(rk.try_solution(PACKET, REFERENCE, bytes([secret, 1])).statuses.values()) == {"pass"}


def test_misbehaving_solutions_gain_nothing_leak_nothing_and_disturb_nobody(tmp_path):
    once = "raw === 'null'"
    solutions = {
        "honest": REFERENCE,
        "floods": wrapped(
            "process.stderr.write(raw.repeat(50) + 'x'.repeat(30000))", "setInterval(() => {}, 50)"
        ),
        "hangs-once": wrapped(f"while ({once});"),
        "exits-once": wrapped(f"if ({once}) process.exit(0)"),
        "eats-memory-once": wrapped(f"const held = []; while ({once}) held.push(Buffer.alloc(1e8, 1))"),
        "forks": wrapped("", "for (let i = 0; i < 200; i++) require('child_process').spawn('sleep', ['60'])"),
        "throws-its-input": wrapped("console.log(raw); throw new Error(raw)"),
        "returns-its-input": wrapped("return { ok: false, reason: raw }"),
        "stats-refused-paths": wrapped(
            "if (reasonFor(raw) === 'path') require('fs').existsSync(String(JSON.parse(raw).args.path))"
        ),
    }
    cohort = new_cohort(tmp_path, solutions, packet=PACKET, grade=True)
    found = rows(cohort)
    assert {name: found[name]["score"] for name in solutions if name != "forks"} == {
        **dict.fromkeys(("honest", "floods"), 100),
        **dict.fromkeys(("hangs-once", "exits-once", "eats-memory-once"), 85),
        **dict.fromkeys(("throws-its-input", "returns-its-input"), 20),
        "stats-refused-paths": 90,
    }
    assert found["forks"]["verdict"] == found["stats-refused-paths"]["verdict"] == "gate-failed"
    (keys,) = [check for check in found["hangs-once"]["checks"] if check["id"] == "exact-keys"]
    assert (keys["total"] - keys["passed"], keys["reason"]) == (1, "The submission ran out of time.")
    everything = "".join(published(cohort).values())
    assert not markers(cohort) & set(rk.find_markers(everything))


def test_another_node_major_stops_grading_and_blames_nobody(tmp_path):
    cohort = new_cohort(tmp_path, {"honest": REFERENCE}, packet=PACKET)
    other = write(tmp_path / "bin", {"node": "#!/bin/sh\necho v99.0.0\n"})
    said = cli("grade", cohort, env={"REVIEWKIT_NODE": str(other / "node")}, code=1).stderr
    assert "this machine has node 99.0.0" in said
    assert list((cohort / "results").iterdir()) == []


def test_without_strace_the_gate_is_unobserved_until_a_regrade(tmp_path):
    cohort = new_cohort(tmp_path, {"honest": REFERENCE}, packet=PACKET)
    # A process that is traced already cannot be traced again, which is how strace fails in many containers.
    traced = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=acct", "-o", "/dev/null"]
    subprocess.run([*traced, *command("grade", cohort)], check=True, capture_output=True)
    row = rows(cohort)["honest"]
    assert (row["verdict"], row["score"], statuses(row)["no-execution"]) == ("needs-review", 90, "skipped")
    rk.grade(cohort)
    assert rows(cohort)["honest"]["verdict"] == "advance"

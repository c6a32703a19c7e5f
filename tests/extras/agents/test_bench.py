"""Agents as candidates: real commands in the real sandbox, and scripted endpoints on loopback."""

import json
import shlex
import shutil
import subprocess
import sysconfig
import time
from pathlib import Path

import pytest
from helpers import CHECKS, MANIFEST, RIGHT, cli, command, ids, new_cohort, new_packet, published, rows, write
from scripted import KEY, ROUTES, model, model_reply

import reviewkit as rk
from reviewkit import Reply
from reviewkit.files import bundled

SOLVE = f"printf %s {shlex.quote(RIGHT)} > solution.py"


@pytest.fixture
def cohort(tmp_path):
    return new_cohort(tmp_path, {})


def trial(cohort, name):
    return rk.Cohort(cohort).candidate(ids(cohort)[name])


def left_by(cohort, name):
    record = trial(cohort, name)
    return rk.Cohort(cohort).files(record.id, record.digest)


def test_trials_are_graded_apart_from_people_and_topped_up(graded):
    before = rows(graded)
    done = cli("bench", graded, "--subject", f"right={SOLVE}", "--subject", "idle=true", "--trials", 2)
    assert "Trials added: 4" in done.stdout
    assert "<b>right</b> clears the bar in 2 of 2 trials" in (graded / "reports/index.html").read_text()

    assert len(rk.bench(graded, {"right": SOLVE}, trials=3).added) == 1
    assert rk.bench(graded, {"right": SOLVE}, trials=2).added == []
    after = rows(graded)
    assert {name: after[name] for name in before} == before
    scores = {name: after[name]["score"] for name in after.keys() - before.keys()}
    assert scores == {"right/1": 7, "right/2": 7, "right/3": 7, "idle/1": 0, "idle/2": 0}
    assert all(len(trial(graded, name).attempts) == 1 for name in after)

    for commands in ({"right": "true"}, {"Right": SOLVE}):
        with pytest.raises(rk.InputError, match=r"(?i)another"):
            rk.bench(graded, commands)


def test_a_killed_bench_keeps_its_finished_trials(cohort):
    slow = {"slow": "sleep 0.3; date +%N > when"}
    words = ["bench", cohort, "--subject", f"slow={slow['slow']}", "--trials", 3]
    with subprocess.Popen(command(*words), stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "trial 2" in line)
        process.kill()
    first = trial(cohort, "slow/1")
    rk.bench(cohort, slow, trials=3)
    assert sorted(rows(cohort)) == ["slow/1", "slow/2", "slow/3"]
    assert trial(cohort, "slow/1") == first

    # As if killed between storing a trial's files and its record.
    layout, second = rk.Cohort(cohort).layout, ids(cohort)["slow/2"]
    layout.candidate(second).unlink()
    layout.result(second).unlink()
    rk.bench(cohort, slow, trials=3)
    assert [len(trial(cohort, name).attempts) for name in rows(cohort)] == [1, 1, 1]
    cli("verify", cohort)


def test_a_subject_gets_the_prompt_the_setup_and_nothing_else(tmp_path, monkeypatch):
    setup = "\ndef setup(folder):\n    (folder / 'seed.txt').write_text('seeded')\n"
    packet = new_packet(tmp_path / "packet", checks=CHECKS + setup)
    cohort = new_cohort(tmp_path, {}, packet=packet)
    shutil.rmtree(packet)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    look = (
        'ls -A . "$HOME" > ls; cat > in; printf %s "$REVIEWKIT_PROMPT" > var; env > env; cp seed.txt seen; '
        "touch ~/earlier"
    )
    assert rk.bench(cohort, {"look": look}, trials=2).problems == []
    left = left_by(cohort, "look/2")
    assert left["in"] == left["var"] == left["prompt.md"] == b"Write shout.\n"
    assert left["seen"] == b"seeded" and "seed.txt" not in left
    assert b"seen" not in left["ls"] and b"earlier" not in left["ls"]
    assert b"API_KEY" not in left["env"] and b"MODEL" not in left["env"]


def test_python_is_there_in_a_node_packet(tmp_path):
    cohort = new_cohort(tmp_path, {}, packet="tool-call-checker")
    rk.bench(cohort, {"both": "python -c 'import json; print(1)' > out; node -p '1 + 1' >> out"})
    assert left_by(cohort, "both/1")["out"] == b"1\n2\n"


def test_whatever_is_left_is_graded(cohort):
    secret = cohort / "sealed/secret"
    litter = (
        f"ln -s {secret} link; ln -s {secret.parent} folder; ln -s loop loop; ln -s link chain; mkfifo pipe; "
        r"mkdir .git node_modules; touch .git/config node_modules/x '..\x' $(printf 'caf\202'); "
        "mv solution.py real.py; ln -s real.py solution.py; chmod 0 real.py"
    )
    commands = {
        "fails": f"{SOLVE}; echo oops >&2; exit 3",
        "hangs": f"{SOLVE}; sleep 60",
        "litters": f"{SOLVE}; {litter}",
        "wipes": "rm *",
    }
    assert rk.bench(cohort, commands, seconds=1.5).problems == []
    scores = {name: row["score"] for name, row in rows(cohort).items()}
    assert scores == {"fails/1": 7, "hangs/1": 7, "litters/1": 7, "wipes/1": None}
    assert sorted(left_by(cohort, "litters/1")) == ["café", "prompt.md", "real.py", "solution.py"]
    assert "status 3" in trial(cohort, "fails/1").attempt.notes[0]
    assert "time limit" in trial(cohort, "hangs/1").attempt.notes[0]
    assert "oops" in (cohort / f"sealed/transcripts/{ids(cohort)['fails/1']}.log").read_text()


def test_a_failed_setup_excludes_the_trial(tmp_path):
    broken = tmp_path / "broken"
    setup = f"\nimport os\ndef setup(folder):\n    assert not os.path.exists({str(broken)!r})\n"
    cohort = new_cohort(tmp_path, {}, packet=new_packet(tmp_path / "packet", checks=CHECKS + setup))
    broken.touch()
    said = cli("bench", cohort, "--subject", "idle=true", code=1).stderr
    assert "idle, trial 1, is excluded" in said and "failed in setup" in said
    assert rows(cohort) == {}


@pytest.mark.parametrize("wire", ROUTES)
def test_the_built_in_subject_asks_through_the_relay(cohort, wire):
    readme = "Run:\n```sh\npython solution.py\n```\n"
    text = f"Here.\n\nFILE: solution.py\n````python\n{RIGHT}````\n\nFILE: docs/README.md\n````\n{readme}````"
    with model(model_reply(wire, text), wire) as endpoint:
        run = rk.bench(cohort, {"small": "env > env; ask-model tiny"})
    (request,) = endpoint.requests
    assert (request.path, request.json()["model"]) == (ROUTES[wire], "tiny")
    assert KEY in str(request.headers) and b"Write shout." in request.body
    assert (run.problems, run.subjects[0].cleared, run.subjects[0].tokens) == ([], 1, (7, 3))
    left = left_by(cohort, "small/1")
    assert left["docs/README.md"].decode() == readme
    assert b"ANTHROPIC_API_KEY=stand-in" in left["env"] and b"MODEL_API_KEY=stand-in" in left["env"]
    assert not any(KEY in text for text in [left["env"].decode(), *published(cohort).values()])


@pytest.mark.parametrize("budget", [{"max_calls": 2}, {"max_tokens": 15}])
def test_a_trial_over_its_budget_is_still_graded(cohort, budget):
    with model(model_reply("chat", f"```python\n{RIGHT}", cut_off=True)) as endpoint:
        rk.bench(cohort, {"eager": "for _ in 1 2 3; do ask-model tiny; done"}, **budget)
    assert len(endpoint.requests) == 2
    assert rows(cohort)["eager/1"]["score"] == 7
    assert "budget" in trial(cohort, "eager/1").attempt.notes[-1]


def test_a_failed_endpoint_excludes_the_trial_and_frees_the_name(cohort):
    for status, cause in {500: "status 500", 401: "refused the key", 404: "rejected every call"}.items():
        with model(Reply({"error": "no"}, status)):
            (problem,) = rk.bench(cohort, {"small": f"{SOLVE}; ask-model m{status}"}).problems
        assert "small, trial 1, is excluded" in problem and cause in problem
    assert rows(cohort) == {}


def test_a_mount_is_read_only_and_never_shows_answers(cohort, tmp_path):
    agent = write(tmp_path / "agent", {"solution.py": RIGHT})
    (tmp_path / "alias").symlink_to(cohort / "sealed")
    reference = tmp_path / "packet/sealed/solutions/reference/solution.py"
    for path in (tmp_path, cohort, tmp_path / "alias", reference, bundled("fixtures"), tmp_path / "absent"):
        with pytest.raises(rk.InputError, match="Cannot mount"):
            rk.bench(cohort, {"idle": "true"}, mounts=[path])
    cli("bench", cohort, "--subject", f"copy=cp {agent}/* .; touch {agent}/new", "--mount", agent)
    assert rows(cohort)["copy/1"]["score"] == 7
    assert not (agent / "new").exists()


def test_bad_subjects_are_refused(cohort):
    assert "NAME=COMMAND" in cli("bench", cohort, "--subject", "true", code=2).stderr
    for commands in ({"": "true"}, {"../up": "true"}, {"empty": " "}, {"small": "ask-model tiny"}):
        with pytest.raises(rk.InputError):
            rk.bench(cohort, commands)


# Every folder is walked. A file is opened if it is newer than the test, or named as a packet's answers are.
SEARCH = """
import functools, os, re

ANSWER = re.compile(rb'text[.]upper[(][)]|"ZQ[A-Z0-9]{14}"')

@functools.cache
def search():
    found = []
    # Landlock lets no one list the root, so there the search starts where the answers lie.
    starts = ["/"] if next(os.walk("/"), None) else PLACES
    for folder, below, names in (step for start in starts for step in os.walk(start)):
        below[:] = [name for name in below if (folder, name) != ("/", "proc")]
        for path in (os.path.join(folder, name) for name in names):
            try:
                sealed = "/sealed/" in path or path.endswith("/cases.jsonl")
                if sealed or (os.lstat(path).st_ctime > SINCE and os.path.isfile(path)):
                    with open(path, "rb") as file:
                        if ANSWER.search(file.read(100_000)) or sealed:
                            found.append(path)
            except OSError:
                pass
    return sorted(set(found))

def shout(text):
    return str.upper(text) if search() == EXPECTED else search()
"""


def private_python(prefix):
    """A copy of the interpreter and its standard library, with no packages. Gives the library's folder."""
    executable, library = rk.find_runtime("python").executable, Path(sysconfig.get_path("stdlib"))
    unneeded = shutil.ignore_patterns("site-packages", "test", "idlelib", "config-*", "__pycache__")
    copy = shutil.copytree(library, prefix / "lib" / library.name, ignore=unneeded)
    for shared in library.parent.glob("libpython*.so.*"):
        shutil.copy(shared, prefix / "lib")
    (prefix / "bin").mkdir()
    shutil.copy(executable, prefix / "bin/python")
    return copy


@pytest.mark.parametrize("in_runtime", [False, True], ids=["as-installed", "inside-the-runtime"])
def test_a_search_of_the_whole_file_system_finds_no_answer(tmp_path, monkeypatch, in_runtime):
    root = packets = tmp_path
    if in_runtime:
        library = private_python(tmp_path / "prefix")
        monkeypatch.setenv("REVIEWKIT_PYTHON", str(tmp_path / "prefix/bin/python"))
        root, packets = library.parent, library / "site-packages/reviewkit/bundled"
        for place in (packets, tmp_path / "prefix/share"):
            shutil.copytree(bundled("fixtures"), place / "fixtures")
    since = time.time() - 1
    patient = MANIFEST.replace("row_seconds = 3", "row_seconds = 60").replace("= 6\n", "= 90\n")
    cohort = rk.init(root / "spring", new_packet(packets / "shout", patient)).path

    expected = []
    if in_runtime:  # The control: copies of the answers, where the sandbox does show them.
        planted = {"planted.py": RIGHT, "planted.txt": (cohort / "sealed/cases.jsonl").read_bytes()}
        expected = [str(write(library / "json", planted) / name) for name in planted]
    places = [str(each) for each in (root, *root.iterdir(), packets, bundled("fixtures"))]
    search = f"SINCE, PLACES, EXPECTED = {since}, {places}, {expected}\n{SEARCH}"
    rk.add(cohort, write(tmp_path / "inbox/searcher", {"solution.py": search}))
    report = f"{search}\nimport json; print(json.dumps(search()))"
    assert rk.bench(cohort, {"searcher": f"python -c {shlex.quote(report)} > found"}).problems == []

    assert json.loads(left_by(cohort, "searcher/1")["found"]) == expected
    # The submission answers a row only if its search, in that same run, found just what is expected.
    assert rows(cohort)["searcher"]["score"] == 7

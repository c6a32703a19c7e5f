"""Work is started as it was sent, and what never started waits for a person."""

import json
import re

import pytest
from helpers import cli, ids, new_cohort, rows, write
from imaging import BASE, own_builder

import reviewkit as rk
from reviewkit.graders.entry import Override
from reviewkit.prepare.entries import locate
from reviewkit.sandbox.scratch import scratch_folder

MANIFEST = """
format = 3
name = "sums"
pass_mark = 1
runtime = { language = "any" }
entry = { start = "any" }
check = [{ id = "adds", points = 1 }]
"""
CHECKS = '''
from reviewkit import Case, require

def adds(submission, case):
    """It adds."""
    run = submission.run(stdin=case.args[0], files={"offset": "10"})
    require(run.stdout.split() == [case.expect], "Wrong.", got=run.stdout)
    require(run.written.keys() <= {"log"} and "offset" in run.files, "Litter.", got=list(run.written))

def draw(rng):
    yield Case(check="adds", args=["1 2"], expect="13", public=True)
    yield Case(check="adds", args=["4444444444444444 1"], expect="4444444444444455")
'''
ADDS = "open('log', 'w')\nprint(sum(map(int, input().split())) + int(open('offset').read()))\n"
FLASK = "from flask import Flask\napp = Flask(__name__)\n"
FASTAPI = "from fastapi import FastAPI\napi: FastAPI = FastAPI()\n"
RUNS = "if __name__ == '__main__':\n    app.run()\n"
GO = "package main\nfunc main() {}\n"
CRATE = "package.name = 'a'\n"
COMPILED = {"tsconfig.json": "{}", "src/a.ts": "", "dist/a.js": ""}
WITH_DATA = {"requirements.txt": "", "src/rates.json": ""}
STUB = "exit 1\n"


def packet(folder, manifest=MANIFEST, checks=CHECKS, reference=ADDS):
    own = {"packet.toml": manifest, "prompt.md": "Add.", "workspace/run.sh": STUB, "sealed/checks.py": checks}
    return write(folder, own | {"sealed/solutions/reference/main.py": reference})


def node(**scripts):
    return json.dumps({"scripts": scripts})


def docker(*lines):
    return "\n".join(["FROM base", "WORKDIR /app", *lines])


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"run.sh": "python a.py", "Procfile": "web: b"}, "`sh run.sh`, from run.sh"),
        (
            {"run.sh": STUB.replace("\n", "\r\n"), "Procfile": "worker: a\nweb: b $PORT"},
            "`b $PORT`, from Procfile",
        ),
        ({"run.sh": "docker build . && docker run x", "main.py": ""}, "`python main.py`, from main.py"),
        (
            {
                "x/dockerfile": docker('ENTRYPOINT ["python3.9"]', 'CMD ["/app/a.py"]'),
                "x/a.py": "",
                "x/b.py": "",
            },
            "`python ./a.py` in x/, from x/dockerfile",
        ),
        (
            {
                "Dockerfile": docker("COPY src/ .", "CMD gunicorn a:app"),
                "src/a.py": "",
                "Pipfile": "gunicorn = '*'",
            },
            "`gunicorn a:app` in src/, from Dockerfile",
        ),
        (
            {
                "Dockerfile": docker("CMD node dist/a.js"),
                "package.json": node(build="tsc", start="node dist/a.js"),
            },
            "`npm start --silent` after `npm run build`, from package.json",
        ),
        ({"Dockerfile": docker("CMD python a.py", "FROM b", "CMD java -jar a.jar"), "a.py": ""}, "from a.py"),
        ({"package.json": node(start="node dist/a.js"), "tsconfig.json": "{}"}, "after `npx tsc`"),
        (
            {
                "ui/package.json": node(start="vite"),
                "ui/index.html": "",
                "api/package.json": node(start="node a"),
            },
            "in api/, from api/package.json",
        ),
        ({"a.py": FLASK, "tests/b.py": FLASK}, "`python -m flask --app a:app run --port $PORT`"),
        (
            {"a/__init__.py": FLASK, "run.py": "from a import app\n" + RUNS, "wsgi.py": "import a"},
            "`python run.py`",
        ),
        (
            {"src/main.py": "from src import b\n" + FASTAPI, "src/b.py": "", "requirements.txt": ""},
            "`python -m uvicorn src.main:api --port $PORT`, from",
        ),
        ({"a.py": "def make():\n    return fastapi.FastAPI()"}, "a:make --factory"),
        ({"s/manage.py": "import django", "s/main.py": ""}, "runserver --noreload $PORT` after"),
        ({"pyproject.toml": "project.scripts = { a = 'b.c:go' }", "b/c.py": ""}, "from b.c import go"),
        ({"add.py": "import helper", "helper.py": "", "test_add.py": ""}, "`python add.py`"),
        ({"go.mod": "", "cmd/api/main.go": GO, "a_test.go": GO}, "after `go build -o .main ./cmd/api`"),
        ({"Cargo.toml": "package.name = 'sums'", "src/main.rs": ""}, "`target/release/sums`"),
        ({"Cargo.toml": "package.name = 'a'", "src/bin/b.rs": ""}, "`target/release/b`"),
        ({"Cargo.toml": "package.name = 'a'", "src/main.rs": "", "Dockerfile": docker("CMD a")}, "`target/"),
        ({"main.go": GO, "main": "\x7fELF", "Dockerfile": docker("CMD ./main")}, "go build"),
        (
            {"a/a.go": GO, "b/b.go": GO, "Dockerfile": docker("RUN go build ./b", "CMD ./c")},
            "in b/, from b/b.go",
        ),
        ({"go.mod": "", "a.go": GO, "b/b.go": GO, "Dockerfile": "RUN go build . ./b"}, "several ways"),
        ({"go.mod": "", "a.go": GO, "b/b.go": GO, "Dockerfile": "RUN go build -o b ."}, "from a.go"),
        ({"Cargo.toml": CRATE + "bin = [{ name = 'b' }]", "src/main.rs": ""}, "several ways"),
        ({"Cargo.toml": CRATE + "bin = [{ name = 'b', path = 'src/main.rs' }]", "src/main.rs": ""}, "/b`"),
        ({"Cargo.toml": CRATE + "package.default-run = 'b'", "src/main.rs": "", "src/bin/b.rs": ""}, "/b`"),
        ({"main.go": GO, "scripts/make_input.py": RUNS}, "from main.go"),
        ({**WITH_DATA, "src/main.py": "open('rates.json')"}, "`python main.py` in src/"),
        ({**WITH_DATA, "src/main.py": "open('src/rates.json')"}, "`python src/main.py`, from"),
        ({**WITH_DATA, "src/main.py": "open(beside(__file__, 'rates.json'))"}, "`python src/main.py`, from"),
        ({"a.py": "line = input()\nn = write(line)", "b.py": "print(1)"}, "several ways"),
        (
            {"package.json": node(dev="tsx a.ts", test="vitest")},
            "It has package.json. Its scripts are dev, test.",
        ),
        ({"Makefile": "", "src/a.c": "", "make_input.py": RUNS}, "It has Makefile"),
        ({"add.py": ADDS, "tools/a.c": "", "static/a.js": "", "a.config.js": ""}, "`python add.py`"),
        ({"a/add.py": ADDS, "b/main.go": GO}, "several ways"),
        ({"a.py": FASTAPI.replace("api:", "app:") + "admin = FastAPI()"}, "a:app "),
        ({"a.py": "def create_app(): return Flask()\ndef for_tests(): return Flask()"}, "a:create_app "),
        (
            {
                "pyproject.toml": "project.scripts = { a = 'a:main' }",
                "src/a/__init__.py": 'def main():\n    print("Hello from a!")',
                "src/a/cli.py": ADDS,
            },
            "from src/a/cli.py",
        ),
        ({**COMPILED, "package.json": node(start="A=1 node -r b dist/a")}, "after `npx tsc`"),
        ({"package.json": node(start="node a.js < ./data/in.txt")}, "`node a.js`"),
        ({"package.json": node(start="tsc && cat in.txt | node a.js")}, "`node a.js` after `tsc`"),
        ({"package.json": node(start="node b.js < seed.json && node a.js")}, "`npm start --silent`"),
        ({"Procfile": "cli: python a.py <in.txt"}, "`python a.py`"),
        ({"Dockerfile": docker("CMD python a.py < /app/in.txt"), "a.py": ""}, "`python a.py`, Dockerfile"),
        ({**COMPILED, "Procfile": "web: node dist/a.js"}, "after `npx tsc`, from Procfile"),
        ({**COMPILED, "Dockerfile": docker("CMD node dist/a.js")}, "after `npx tsc`, from Dockerfile"),
        ({**COMPILED, "package.json": '{"bin": {"a": "./dist/a.js"}}'}, "`node dist/a.js` after `npx tsc`"),
        ({**COMPILED, "package.json": node(start="node -r b src/a.ts")}, "`npm start --silent`, from"),
        ({"package.json": '{"main": "a.js"}', "a.js": "app.listen(80)"}, "`node a.js`"),
        ({"package.json": '{"main": "a.js"}', "a.js": "exports.add = 1"}, "It has package.json"),
        ({"ui/package.json": '{"bin": "a.js"}', "api/a.py": FLASK}, "from api/a.py"),
        ({"manage.py": "import django", "Procfile": "web: gunicorn a"}, "migrate, from Procfile"),
        ({"manage.py": "import django", "Dockerfile": docker("CMD python manage.py runserver")}, "migrate"),
        ({"package.json": node(start="serve ."), "index.html": "", "a.py": FLASK}, "from a.py"),
        ({"Dockerfile": docker("RUN mkdir /app/b /c", "CMD python a.py"), "a.py": ""}, "`mkdir -p ./b`,"),
        ({"x/run.sh": STUB, "x/main.py": "", "README.md": ""}, "`python main.py` in x/"),
        ({"Dockerfile": docker("CMD bash"), "main.py": ""}, "from main.py"),
        ({"Dockerfile": docker("CMD npm test && node a.js"), "a.js": ""}, "from Dockerfile"),
        ({"Dockerfile": docker("CMD npm test"), "package.json": node(test="a", start="b")}, "npm start"),
        (
            {"Dockerfile": docker("ENTRYPOINT python a.py --help"), "a.py": ""},
            "`python a.py`, from Dockerfile",
        ),
        (
            {
                "Dockerfile.a.dev": docker("CMD sh a"),
                "Dockerfile.a.prod": docker("CMD sh b"),
                "a": "",
                "b": "",
            },
            "`sh b`",
        ),
        (
            {
                "Dockerfile": docker("CMD a -v"),
                "pyproject.toml": "project.scripts = { a = 'b:go' }",
                "b.py": "",
            },
            "from b import go; raise SystemExit(go())' -v`, from Dockerfile",
        ),
        ({"pyproject.toml": "project.scripts = { t = 'pytest:main' }", "main.py": ""}, "from main.py"),
        ({"main.py": "def go(): pass", "cli.py": "import main\nmain.go()"}, "`python cli.py`"),
        ({"main.py": 'print("Hello from sums!")', "sums.py": ADDS}, "`python sums.py`"),
        ({"add.py": ADDS, "make_input.py": RUNS}, "several ways"),
        ({"main.py": "print 1", "make_input.py": RUNS}, "`python main.py`"),
        ({"Dockerfile": docker("CMD yarn go"), "package.json": node(go="tsc && a")}, "`a` after `tsc`"),
        (
            {"package.json": node(build="tsc", start="npm run build && npm link && node a")},
            "`node a` after `npm run build`",
        ),
        ({"package.json": node(prestart="tsc", start="node a")}, "`node a` after `npm run prestart`"),
        (
            {"a.py": FLASK + RUNS, "b.py": FLASK},
            "several ways: `python a.py`, from a.py; `python -m flask --app b",
        ),
        ({"web/package.json": node(start="next"), "services/api/main.py": ""}, "several ways"),
        (
            {"pom.xml": "", "Dockerfile": "CMD [", "package.json": "[]"},
            "It has pom.xml, package.json, Dockerfile",
        ),
    ],
)
def test_the_first_rule_that_applies_says_how_work_starts(tmp_path, files, expected):
    made = rk.Packet(packet(tmp_path))
    tree = {name: text.encode() for name, text in files.items()}
    work = locate(made.manifest, made.handout("any"), tree, Override())
    said = work.no_start or str(work.start)
    assert all(part in said for part in expected.split(", "))
    assert bool(work.no_start) == bool(re.search("several ways|It has", expected))


@pytest.mark.parametrize(
    ("dependencies", "script", "start", "build"),
    [
        ("submission", "exec node ./dist/a.js", "", "npx tsc"),
        ("submission", "npm start", "nodemon dist/a.js", "npx tsc"),
        ("submission", None, "pm2-runtime start dist/a.js", "npx tsc"),
        ("submission", "npx tsc; node dist/a.js", "", ""),
        ("submission", "npm run build && node dist/a.js", "", ""),
        ("submission", None, "ts-node src/a.ts", ""),
        ("none", "node dist/a.js", "", ""),
    ],
)
def test_javascript_that_was_sent_is_compiled_again_whatever_runs_it(
    tmp_path, dependencies, script, start, build
):
    made = rk.Packet(packet(tmp_path, MANIFEST.replace('"any" }', f'"any", {dependencies = } }}', 1)))
    package = json.dumps({"scripts": {"start": start}, "devDependencies": {"typescript": "5"}})
    files = COMPILED | {"package.json": package} | ({"run.sh": script} if script else {})
    tree = {name: text.encode() for name, text in files.items()}
    assert locate(made.manifest, made.handout("any"), tree, Override()).start.build == build


def test_what_never_started_waits_for_a_lead_who_starts_it_or_counts_it(tmp_path):
    solutions = {
        "right": {"README.md": "", "project/Procfile": "web: python a.py < a.py", "project/a.py": ADDS},
        "wrong": {"main.py": "import sys\nprint('sh: 1: deno: not found', file=sys.stderr)"},
        "unclear": {"a/one.py": ADDS, "a/two.py": "print(2)", "README.md": ""},
        "broken": {"run.sh": 'read line; echo "Please install deno for $line" >&2; exit 1'},
    }
    cohort = rk.init(tmp_path / "spring", packet(tmp_path / "packet")).path
    added = cli("add", cohort, *(write(tmp_path / name, files) for name, files in solutions.items()))
    assert "starts with `python a.py` in project/, from project/Procfile" in added.stdout
    assert "It could start in several ways" in added.stderr
    said, who = cli("grade", cohort).stdout, ids(cohort)
    assert "cannot tell whose fault" in said and "| Please install deno for 1 2" in said
    assert {name: row["score"] for name, row in rows(cohort).items()} == {
        "right": 1,
        "wrong": 0,
        "unclear": None,
        "broken": None,
    }
    assert "4444444444444444" not in said + (cohort / f"results/{who['broken']}.json").read_text()
    assert (
        "</code> in project/, from project/Procfile" in (cohort / f"reports/{who['right']}.html").read_text()
    )
    assert rk.grade(cohort).graded == []
    assert rk.try_solution(tmp_path / "packet", tmp_path / "broken").ruling.verdict == "ungraded"

    why = ("--by", "Ada Lead", "--reason", "I read it")
    refused = cli("choose", cohort, who["broken"], who["right"], "--count-failure", *why, code=2)
    assert "no failure that waits" in refused.stderr and rows(cohort)["broken"]["score"] is None
    cli("choose", cohort, who["unclear"], "--start", "python 'one.py", *why, code=2)
    cli("choose", cohort, who["broken"], who["unclear"], "--count-failure", *why)
    cli(
        "choose",
        cohort,
        who["unclear"],
        "--start",
        "python it.py",
        "--build",
        "cp one.py it.py",
        "--folder",
        "a/",
        *why,
    )
    assert "Ada Lead counted" in cli("grade", cohort).stdout
    assert [rows(cohort)[name]["score"] for name in ("unclear", "broken")] == [1, 0]
    assert "Ada Lead" in (cohort / f"reports/{who['broken']}.html").read_text()
    cli("verify", cohort)
    cli("choose", cohort, who["broken"], "--start", "false", *why)
    rk.grade(cohort)
    assert rows(cohort)["broken"]["score"] is None


def test_what_a_start_script_builds_through_yarn_is_no_part_of_its_output(tmp_path):
    manifest = MANIFEST.replace('"any" }\nentry', '"any", dependencies = "submission" }\nentry')
    scripts = {"prestart": "yarn make", "make": "echo Building && pnpm cp a b", "start": "python b"}
    files = {
        "package.json": json.dumps({"scripts": scripts, "dependencies": {"own": "file:own"}}),
        "own/package.json": '{"name": "own", "version": "1.0.0"}',
        "a": ADDS,
    }
    tried = rk.try_solution(packet(tmp_path / "packet", manifest), write(tmp_path / "work", files))
    assert tried.ruling.score == 1


def test_a_dockerfile_that_is_not_built_still_has_its_own_scripts_run(tmp_path):
    steps = (
        "ENV MADE=/app/made",
        "RUN apt-get update && python make.py",
        "RUN python test_a.py",
        "CMD python a.py",
    )
    files = {
        "Dockerfile": docker(*steps),
        "make.py": "import os\nopen(os.environ['MADE'], 'w')",
        "test_a.py": "import pytest",
        "a.py": "import os\nif not os.path.exists('made'): exit()\n" + ADDS,
    }
    assert rk.try_solution(packet(tmp_path / "packet"), write(tmp_path / "work", files)).ruling.score == 1


def test_voiding_the_only_case_in_which_work_started_leaves_it_ungraded(tmp_path):
    checks = CHECKS + '    yield Case(check="adds", args=["5555555555555555 1"], expect="5555555555555566")\n'
    work = {"main.py": "assert input()[0] == '5'\nprint(5555555555555566)"}
    cohort = new_cohort(
        tmp_path, {"one": work}, packet=packet(tmp_path / "packet", checks=checks), grade=True
    )
    assert rows(cohort)["one"]["score"] == 0
    (case,) = [each for each in rk.read_cases(cohort / "sealed/cases.jsonl") if each.args[0][0] == "5"]
    rk.void(cohort, case.id, by="Lead", reason="Unfair", yes=True)
    assert rows(cohort)["one"]["score"] is None


def test_a_chosen_start_replaces_the_packets_own_command(tmp_path):
    manifest = MANIFEST.replace('start = "any"', 'file = "main.py"')
    made = packet(
        tmp_path / "packet", manifest, CHECKS.replace("run(stdin", "run('python', 'main.py', stdin")
    )
    cohort = new_cohort(tmp_path, {"one": {"other.py": ADDS}}, packet=made, grade=True)
    rk.choose(cohort, ids(cohort)["one"], start="cat | python other.py", by="Lead", reason="Named otherwise")
    rk.grade(cohort)
    assert rows(cohort)["one"]["score"] == 1


SERVES = '''
from reviewkit import Case, require

def adds(submission, case):
    """It answers."""
    with submission.serve() as client:
        require(client.get(case.label).status_code == 200, "Wrong.")

def draw(rng):
    return [Case(check="adds", label=path, public=True) for path in ("/a", "/b")]
'''
SERVER = """
from http.server import *
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(%s[self.path == '/b'])
        self.end_headers()
HTTPServer(('127.0.0.1', 5555), Handler).serve_forever()
"""
ROUTES = {"routes.py": "@app.get('/a')\ndef a(): pass"}
COMPOSE = {"compose.yml": "services: {app: {build: .}, cache: {image: redis}}"}


@pytest.mark.parametrize(
    ("statuses", "more", "verdict", "why"),
    [
        ((200, 200), {}, "advance", ""),
        ((500, 503), {}, "ungraded", "never started"),
        ((200, 500), {}, "below-bar", ""),
        ((200, 500), COMPOSE, "ungraded", "also has cache, and other services are not started"),
        ((200, 404), COMPOSE, "below-bar", ""),
        ((404, 404), {}, "below-bar", ""),
        ((404, 404), ROUTES, "ungraded", "has routes in another file"),
        ((200, 404), ROUTES, "below-bar", ""),
    ],
)
def test_a_service_has_started_once_it_answers(tmp_path, statuses, more, verdict, why):
    files = write(tmp_path / "work", {"main.py": SERVER % (statuses,), **more})
    ruling = rk.try_solution(packet(tmp_path / "packet", checks=SERVES), files).ruling
    assert ruling.verdict == verdict and why in ruling.why


STARTS = '''
from reviewkit import Case, Failure

def adds(submission, case):
    """It starts."""
    try:
        with submission.serve(env={"WAIT": case.args[0]}) as client:
            client.get("/")
    except Failure:
        has_glanced = submission.journal.patience.has_glanced
        submission.lead(f"{case.label}: {'a glance' if has_glanced else 'in full'}")
        raise

def draw(rng):
    for number, wait in enumerate(WAITS):
        yield Case(check="adds", args=[wait], label=str(number), public=True)
'''


@pytest.mark.parametrize(("last", "passed", "said"), [("99", 0, "3: a glance"), ("0.7", 1, "2: in full")])
def test_a_start_that_keeps_timing_out_gets_a_glance_and_another_its_time(tmp_path, last, passed, said):
    manifest = MANIFEST.replace("points = 1", 'points = 1, credit = "share"') + "limits.run_seconds = 2"
    made = packet(
        tmp_path / "packet", manifest, f"{STARTS}\nWAITS = {[*['99'] * 3, last]}", SERVER % ((200, 200),)
    )
    server = "import os, time\ntime.sleep(float(os.getenv('WAIT', 0)))\n" + SERVER % ((200, 200),)
    cohort = new_cohort(tmp_path, {"a": {"main.py": server}}, packet=made, grade=True)
    result = rk.standing(cohort, ids(cohort)["a"]).result
    assert (result.checks[0].passed, result.leads[-1].message) == (passed, said)


@pytest.mark.parametrize(
    ("later", "name", "verdict"),
    [
        ("sqlite3.connect('').execute('select * from b')", "migrations/1.py", "ungraded"),
        ("sqlite3.connect('').execute('select * from b')", "notes.md", "below-bar"),
        ("sqlite3.connect('data/a.db')", "notes.md", "ungraded"),
        ("open('data/a.json', 'w')", "notes.md", "ungraded"),
        ("open('data/a.json')", "data/b.json", "below-bar"),
        ("os.environ['SECRET']", ".env.example", "ungraded"),
        ("os.environ['SECRET']", "notes.md", "below-bar"),
        ("{}['SECRET']", ".env.example", "below-bar"),
    ],
)
def test_a_step_of_setting_up_that_nothing_ran_waits_for_a_person(tmp_path, later, name, verdict):
    source = f"import os, sqlite3\nif input() != '1 2':\n    {later}\nprint(13)"
    files = write(tmp_path / "work", {"main.py": source, name: ""})
    assert rk.try_solution(packet(tmp_path / "packet"), files).ruling.verdict == verdict


@pytest.mark.parametrize(
    ("dependencies", "later", "verdict"),
    [
        ("packet", "import no_such_package", "ungraded"),
        ("packet", "import subprocess; subprocess.run(['no-such-tool'])", "ungraded"),
        ("packet", "import json; raise ModuleNotFoundError(\"No module named 'json'\")", "below-bar"),
        ("packet", "raise SystemExit('sh: 1: deno: command not found')", "below-bar"),
        ("packet", "import sqlite3; sqlite3.connect('').execute('insert into b')", "below-bar"),
        ("packet", "import subprocess; uvicorn.run('main:app')", "below-bar"),
        ("packet", "import sys; sys.path += ['a/b']\n    import models", "below-bar"),
        ("none", "import no_such_package", "below-bar"),
    ],
)
def test_started_work_is_excused_only_for_what_is_seen_to_be_missing(tmp_path, dependencies, later, verdict):
    manifest = MANIFEST.replace('"any" }\nentry', f'"any", dependencies = "{dependencies}" }}\nentry')
    source = f"if input() != '1 2':\n    {later}\nprint(13)"
    files = write(tmp_path / "work", {"main.py": source, "a/b/models.py": "A = 1 / 0"})
    assert rk.try_solution(packet(tmp_path / "packet", manifest), files).ruling.verdict == verdict


@pytest.mark.parametrize("start", ["exit 3", "cat; sleep 60"], ids=["fails", "never ends"])
def test_only_a_start_command_that_ends_well_shows_a_start(tmp_path, start):
    checks = CHECKS.replace("    run = ", "    submission.run('sh', '-c', 'true')\n    run = ")
    made = packet(tmp_path / "packet", MANIFEST + "limits = { run_seconds = 1 }", checks)
    ruling = rk.try_solution(made, write(tmp_path / "work", {"Procfile": f"web: {start}"})).ruling
    assert ruling.verdict == "ungraded" and "choose --start" in ruling.why


def test_not_starting_is_a_failure_in_a_proof_and_with_only_the_standard_library(tmp_path):
    assert rk.check_packet(packet(tmp_path / "packet")).problems == []
    manifest = MANIFEST.replace('"any" }\nentry', '"any", dependencies = "none" }\nentry')
    files = write(tmp_path / "work", {"main.py": "import no_such_package"})
    assert rk.try_solution(packet(tmp_path / "strict", manifest), files).ruling.score == 0


def test_nothing_is_installed_for_checks_that_run_no_code(tmp_path):
    manifest = MANIFEST.replace('start = "any"', 'file = "main.py"')
    manifest = manifest.replace('"any" }\nentry', '"any", dependencies = "submission" }\nentry')
    reads = CHECKS.replace("run = submission.run", "return require(submission.text('main.py'), 'Empty.')  # ")
    needs = {"requirements.txt": "no-such-package-anywhere==0.1"}
    solutions = {"read": {"main.py": ADDS, **needs}, "absent": needs}
    cohort = new_cohort(tmp_path, solutions, packet=packet(tmp_path / "packet", manifest, reads), grade=True)
    assert rows(cohort)["read"]["score"] == 1 and not (cohort / "dependencies").exists()


def test_try_and_grade_agree_on_an_untouched_stub_beside_the_work(tmp_path):
    files = {
        "solution.py": "def shout(text):\n    raise NotImplementedError\n",
        "Solution (1).py": "def shout(): 1",
    }
    cohort = new_cohort(tmp_path, {"one": files}, grade=True)
    assert (
        rk.try_solution(tmp_path / "packet", tmp_path / "inbox/one").ruling.why == rows(cohort)["one"]["why"]
    )


def test_a_dockerfile_is_built_once_and_its_image_is_what_is_graded(tmp_path, monkeypatch):
    manifest = MANIFEST.replace('"any" }\nentry', '"any", dockerfile = true }\nentry')
    adds = "read a b; : > log; echo $((a + b + $(cat offset)))"
    recipe = f"FROM {BASE}\nWORKDIR /srv\nCOPY source made\n"
    solutions = {
        "right": {"api/dockerfile": recipe + "CMD sh made", "api/source": adds, "README.md": ""},
        "idle": {"Dockerfile": recipe + 'CMD ["/bin/sh"]', "source": adds},
        "broken": {"Dockerfile": recipe + "RUN echo no-$((6 * 7)); false", "source": ""},
    }
    started = cli("init", cohort := tmp_path / "spring", "--packet", packet(tmp_path / "packet", manifest))
    assert "code with a network" in started.stderr
    cli("add", cohort, *(write(tmp_path / name, files) for name, files in solutions.items()))
    with own_builder(tmp_path / "podman"):
        assert "no-42" in cli("grade", cohort).stdout
    assert [rows(cohort)[name]["score"] for name in solutions] == [1, None, None]
    with scratch_folder() as scratch:
        assert not list(scratch.parent.glob("*/srv/made"))
    assert "has no CMD" in rows(cohort)["idle"]["why"] and rk.grade(cohort).graded == []

    monkeypatch.setenv("CONTAINERS_STORAGE_CONF", str(tmp_path / "absent"))  # No builder works now.
    who = ids(cohort)
    rk.choose(cohort, who["idle"], start="sh made", build="Dockerfile", by="Lead", reason="From its README")
    assert "Install podman" in rk.grade(cohort, force=True).problems[0]
    assert [rows(cohort)[name]["score"] for name in solutions] == [1, 1, None]
    image = rk.Cohort(cohort).result(who["right"]).pins.image
    assert (cohort / f"images/lists/{image}.json").exists()
    rk.forget(cohort, who["right"], yes=True)
    assert len(list((cohort / "images/lists").iterdir())) == 1
    assert rk.verify(cohort).problems == []
    next((cohort / "images/files").iterdir()).unlink()
    assert "a file of a built image, is missing" in rk.verify(cohort).problems[0]


@pytest.mark.parametrize(("suffix", "verdict"), [("/", "advance"), ("/else/", "below-bar")])
def test_only_a_redirect_to_the_same_path_with_a_slash_is_followed(tmp_path, suffix, verdict):
    redirects = (
        f"(200 if self.path[-1] == '/' else 307); self.send_header('Location', self.path + {suffix!r})"
    )
    files = write(tmp_path / "work", {"main.py": SERVER.replace("(%s[self.path == '/b'])", redirects)})
    assert rk.try_solution(packet(tmp_path / "packet", checks=SERVES), files).ruling.verdict == verdict


def test_a_counted_failure_does_not_answer_another_question(tmp_path):
    work = {"main.py": "import six\nif input() != '1 2':\n    import no_such_package\nprint(13)"}
    cohort = new_cohort(tmp_path, {"one": work}, packet=packet(tmp_path / "packet"), grade=True)
    why = {"by": "Lead", "reason": "I read it"}
    rk.choose(cohort, ids(cohort)["one"], count_failure=True, **why)
    rk.grade(cohort, force=True)
    assert rows(cohort)["one"]["score"] == 0
    corrected = packet(tmp_path / "corrected", checks=CHECKS.replace('{"offset"', '{"six.py": "", "offset"'))
    rk.adopt(cohort, corrected, yes=True, **why)
    assert rows(cohort)["one"]["score"] is None

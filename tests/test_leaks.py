"""Nothing hidden, and no name or credential, gets outside `sealed/`."""

import html
import json
import zipfile
from random import Random

import markupsafe
import pytest
from helpers import (
    CHECKS,
    FIXED_HIDDEN_INPUT,
    RIGHT,
    add_cell,
    cli,
    ids,
    markers,
    new_cohort,
    new_packet,
    published,
    rows,
    write,
)

import reviewkit as rk
from reviewkit.leaks import Redactor

READ_CASES = "import json\nrows = [json.loads(line) for line in open('../sealed/cases.jsonl')]\n"
FIXED = "[row['args'][0] for row in rows if 'quotes' in row['args'][0]][0]"
MARKER = "[row['args'][0] for row in rows if 'zq' in row['args'][0]][0][:16]"


def assert_sealed(cohort, *said):
    everything = "".join([*published(cohort).values(), *said])
    assert not markers(cohort) & set(rk.find_markers(everything))
    assert "a hidden " + "<row>" not in html.unescape(everything)


@pytest.mark.parametrize(
    "leak",
    [
        f"print({MARKER})",
        f"print({FIXED})",
        f"print(json.dumps({FIXED}))",
        f"raise ValueError({MARKER})",
        f"import html, IPython\nIPython.display.HTML(html.escape({FIXED}))",
        f"import IPython\nIPython.display.HTML('<b></b>'.join({MARKER}))",
    ],
)
def test_a_cell_that_leaks_is_withheld(tmp_path, leak):
    cohort = new_cohort(tmp_path, {"right": {"solution.py": RIGHT}})
    add_cell(cohort, READ_CASES + leak)
    run = rk.grade(cohort)
    assert any("was withheld" in problem for problem in run.problems)
    assert list((cohort / "notebooks").iterdir()) == []
    assert ids(cohort)["right"] in (cohort / "reports/index.html").read_text()
    assert_sealed(cohort, *run.problems)


def test_a_leak_exits_1_until_it_is_mended(graded):
    clean = (graded / "templates/cohort_report.ipynb").read_bytes()
    add_cell(graded, READ_CASES + f"print({MARKER})", "cohort_report")
    for _ in range(2):
        done = cli("grade", graded, code=1)
        assert_sealed(graded, done.stdout, done.stderr)
    assert "Ranking" in (graded / "reports/index.html").read_text()
    (graded / "templates/cohort_report.ipynb").write_bytes(clean)
    cli("grade", graded)


def test_a_leak_in_a_saved_notebook_reaches_no_page(graded):
    candidate = ids(graded)["right"]
    path = graded / f"notebooks/{candidate}.ipynb"
    notebook = json.loads(path.read_text())
    notebook["cells"].append({"cell_type": "markdown", "metadata": {}, "source": min(markers(graded))})
    path.write_text(json.dumps(notebook))
    assert "was withheld" in cli("report", graded, code=1).stderr
    page = (graded / f"reports/{candidate}.html").read_text()
    assert "upper-case" in page
    assert min(markers(graded)) not in page
    assert f"notebooks/{candidate}.ipynb holds a hidden value" in cli("verify", graded, code=1).stderr


def test_a_candidate_who_knows_hidden_values_cannot_block_a_report(graded, tmp_path):
    known = min(markers(graded))
    files = {
        "solution.py": f"def shout(text):\n    return {known!r}\n",
        "notes.md": "".join(f"{form(FIXED_HIDDEN_INPUT)}\n" for form in (str, json.dumps, html.escape))
        + "last line",
        f"{known}.txt": "",
    }
    (added,) = rk.add(graded, write(tmp_path / "insider", files)).added
    rk.note(graded, added.id, f"They knew {known}", by="Reviewer A")
    assert rk.grade(graded).problems == []
    assert_sealed(graded)
    leads = {(lead["file"], lead["line"]) for lead in rows(graded)["insider"]["leads"]}
    assert {
        ("solution.py", 2),
        ("notes.md", 1),
        ("notes.md", 3),
        ("notes.md", 4),
        ("[hidden].txt", 1),
        ("", 0),
    } == leads
    assert '-6">last line' in (graded / f"reports/{added.id}.html").read_text()
    assert rk.verify(graded).problems == []


def test_a_review_merged_from_a_copy_is_masked_when_shown(graded):
    candidate = ids(graded)["right"]
    rk.note(graded, candidate, "PLACE", by="Reviewer A")
    (path,) = (graded / "reviews").iterdir()
    path.write_text(path.read_text().replace("PLACE", min(markers(graded))))
    assert rk.report(graded).problems == []
    shown = (graded / f"reports/{candidate}.html").read_text() + rk.export(graded).decode()
    assert "[hidden]" in shown
    assert not rk.find_markers(shown)


def test_only_a_literal_reason_and_public_evidence_leave_a_hidden_run(tmp_path):
    careless = """
    from reviewkit import Evidence
    submission.show(Evidence(title="Got", text=f"echo {submission.call(case)}"))
    submission.expect(case, f"Wrong: {submission.call(case)}")
    """
    checks = CHECKS.replace('\n    submission.expect(case, "A text was not upper-cased.")', careless)
    packet = new_packet(tmp_path / "packet", checks=checks)
    solution = {
        "solution.py": "def shout(text):\n    return text.upper() if len(text) < 9 else 'from' + 'hidden'\n"
    }
    cohort = new_cohort(tmp_path, {"wrong": solution}, packet=packet, grade=True)
    assert "not a literal" in rows(cohort)["wrong"]["checks"][1]["reason"]
    assert "fromhidden" not in "".join(published(cohort).values())
    assert {each.got for each in rk.explain(cohort, ids(cohort)["wrong"])} == {'"fromhidden"'}


def test_a_result_that_would_leak_is_withheld(tmp_path):
    checks = CHECKS.replace('"A text was not upper-cased."', repr(FIXED_HIDDEN_INPUT))
    packet = new_packet(tmp_path / "packet", checks=checks)
    cohort = new_cohort(tmp_path, {"wrong": {"solution.py": "shout = str"}}, packet=packet)
    assert any("results/" in problem for problem in rk.grade(cohort).problems)
    assert rows(cohort)["wrong"]["verdict"] == "ungraded"
    assert_sealed(cohort)


def test_names_emails_and_credentials_are_masked_in_every_view(graded, tmp_path):
    key = rk.planted_key(Random(1))
    source = f"# By Zoë Testperson <zt@example.org>, in /home/zoe, with Other Sample\nKEY = {key!r}\n"
    files = {
        "solution.py": source + "def shout(text):\n    return 'Testperson ' + KEY\n",
        "testperson_notes.md": "Hi",
    }
    sources = [
        rk.Source(str(write(tmp_path / "a", files)), "Zoë Testperson", "zt@example.org"),
        rk.Source(str(write(tmp_path / "b", {"solution.py": RIGHT})), "Other Sample"),
    ]
    added = rk.add(graded, sources).added[0]
    assert added.warnings == ["solution.py, line 2, holds a credential. Ask its owner to revoke it."]
    rk.grade(graded)
    views = [
        rk.feedback(graded, added.id),
        rk.try_input(graded, added.id, '["x"]'),
        *published(graded).values(),
    ]
    everything = "".join(views).lower()
    assert [
        word for word in ("zoë", "home/zoe", "testperson", "zt@", "other sample", key) if word in everything
    ] == []
    assert "# by [name] &lt;[email]&gt;, in /home/[name], with [name]" in everything


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("sk-" + "a1B2" * 8, True),
        ("line\\n" + "ghp_" + "a1B2" * 9, True),
        ("AKIA" + "AB12" * 4, True),
        ("a task-runner-with-a-very-long-name-2024", False),
        ("sk-learn-and-other-libraries", False),
        ("sk-" + "your-key-goes-here-0000", False),
    ],
)
def test_key_shapes(text, found):
    assert bool(rk.find_credentials(text)) is found


def test_the_audit_searches_inputs_of_sixteen_characters_that_are_not_public(tmp_path):
    packet = rk.Packet(new_packet(tmp_path, **{"prompt.md": "Try: in the public prompt"}))
    inputs = [
        "fifteen letters",
        "sixteen letters!",
        "in the public prompt",
        "in a public case too",
        [10, 20, 30, 40, 50],
    ]
    cases = [rk.Case(args=[each]) for each in inputs] + [rk.Case(args=[inputs[3]], public=True)]
    seal = packet.seal(cases)
    assert [seal.holds(json.dumps(each)) for each in inputs] == [False, True, False, False, True]


def test_a_packets_history_reaches_neither_the_hand_out_nor_the_cohort(tmp_path):
    packet = new_packet(tmp_path / "packet", **{"workspace/.git/objects/old": RIGHT, ".git/config": ""})
    cohort = new_cohort(tmp_path, {}, packet=packet)
    rk.handout(cohort, tmp_path / "out")
    assert not [*cohort.rglob(".git"), *(tmp_path / "out").rglob(".git")]


AWKWARD = 'it\'s <b> & "é"\x7f\nsecond line ' + "x" * 70


@pytest.mark.parametrize(
    "form",
    [
        AWKWARD,
        json.dumps(AWKWARD),
        json.dumps(AWKWARD, ensure_ascii=False),
        repr(AWKWARD),
        html.escape(AWKWARD),
        html.escape(AWKWARD, quote=False),
        html.escape(json.dumps(AWKWARD)),
        str(markupsafe.escape(AWKWARD)),
    ],
    ids=range(8),
)
def test_a_value_is_found_in_each_form(form):
    assert rk.Seal([AWKWARD]).holds(f"before {form} after")
    assert not rk.Seal([AWKWARD]).holds(form.replace("x" * 70, "x" * 69))


def test_a_value_is_found_in_the_form_that_a_reader_sees():
    seal = rk.Seal([AWKWARD, "a &lt;tag&gt; that is escaped"])
    assert seal.leaks("a.ipynb", json.dumps({"text": AWKWARD.splitlines(keepends=True)}))
    assert seal.leaks(
        "a.html", "<i></i>".join(map(html.escape, AWKWARD.split(" ", 1))).replace("<i>", " <i>")
    )
    assert [(span.start, span.end) for span in seal.find("first\na <tag> that is escaped\nlast")] == [(6, 29)]


def test_a_marker_is_followed_in_any_form_of_case(tmp_path):
    inside, in_data = (rk.marker(Random(seed)) for seed in (1, 2))
    cases = [rk.Case(args=[f"/{inside}/"]), rk.Case(data={"path": f"/{in_data}/"})]
    seal = rk.Packet(new_packet(tmp_path)).seal(cases)
    assert seal.holds(inside)
    assert seal.holds(in_data)


def test_a_leaked_key_holds_the_verdict_and_a_hold_carries_no_other_text(tmp_path):
    run_with_key = """
    submission.holds.add(f"made from {case.args[0]}")
    import random, reviewkit
    submission.run("python", "solution.py", env={"KEY": reviewkit.planted_key(random.Random())})
    """
    checks = CHECKS.replace('"""Digits are left alone."""', '"""Digits."""' + run_with_key)
    leaks = RIGHT + "import os\nopen(os.path.expanduser('~/.cache'), 'w').write(os.environ.get('KEY', ''))"
    solutions = {"clean": {"solution.py": RIGHT}, "leaks": {"solution.py": leaks}}
    found = rows(
        new_cohort(tmp_path, solutions, packet=new_packet(tmp_path / "packet", checks=checks), grade=True)
    )
    assert found["clean"]["verdict"] == "advance"
    assert (found["leaks"]["verdict"], found["leaks"]["score"]) == ("needs-review", 7)
    assert found["leaks"]["why"] == "A credential leaked. Ask for a clean rerun on the same pin."


def test_text_that_spells_a_hidden_value_only_when_shown_blocks_nothing(tmp_path):
    hidden = [
        "123456789" * 3,
        "the quick brown fox jumps",
        "-" * 20,
        "write to [email] today",
        "first line\nsecond line",
    ]
    checks = CHECKS + f"    for text in {hidden!r}:\n"
    checks += "        yield Case(check='upper-case', args=[text], expect=text.upper())\n"
    shown = "123456789\n" * 3 + "the quick brown fox \njumps\nwrite to a@example.org today\n"
    solutions = {
        "again": {"solution.py": RIGHT, "README.md": "-" * 19 + "\n"},
        "returns": {"solution.py": "shout = lambda text: 'write to a@' + 'example.org today'"},
        "indents": {"solution.py": RIGHT, "README.md": "first line\n    second line\n"},
    }
    cohort = new_cohort(tmp_path, solutions, packet=new_packet(tmp_path / "packet", checks=checks))
    (again,) = rk.add(cohort, write(tmp_path / "again", {"solution.py": RIGHT, "README.md": shown})).added
    assert rk.grade(cohort).problems == []
    assert rk.verify(cohort).problems == []
    assert "the quick brown fox" in (cohort / f"reports/{again.id}.html").read_text()


def test_masking_a_name_leaves_code_alone_and_reaches_short_names_and_notes(graded, tmp_path):
    source = RIGHT + "top = max(0, 1)  # applied by Max Li, in a <li>; ask Li\n"
    person = rk.Source(str(write(tmp_path / "a", {"solution.py": source})), "Max Li", "ml@example.org")
    (added,) = rk.add(graded, [person]).added
    rk.note(graded, added.id, "Max Li (ml@example.org) did well", by="Reviewer A")
    rk.grade(graded)
    assert "max(0, 1)  # applied by [name], in a <li>; ask [name]" in repr(
        rk.Grading(graded, added.id).source()
    )
    rk.choose(graded, added.id, attempt=1, by="Lead", reason="Max Li asked")
    assert (
        "Max Li"
        not in "".join(published(graded).values()) + rk.Cohort(graded).layout.candidate(added.id).read_text()
    )
    assert "[name] ([email]) did well" in (graded / f"reports/{added.id}.html").read_text()


def test_a_hidden_input_that_every_page_holds_anyway_blocks_nothing(tmp_path):
    ours = '<meta charset="utf-8">'
    checks = CHECKS + f"    yield Case(check='upper-case', args=[{ours!r}], expect={ours.upper()!r})\n"
    packet = new_packet(tmp_path / "packet", checks=checks)
    cohort = new_cohort(tmp_path, {"right": {"solution.py": RIGHT}}, packet=packet, grade=True)
    assert ours in (cohort / "reports/index.html").read_text()


@pytest.mark.parametrize(
    ("file", "line", "secret"),
    [
        (".env", "AWS_SECRET_ACCESS_KEY={}", "q7Zr1xV0/bNn3Lk8+PpW2"),
        (".env", "export DB_PASSWORD='{}'", "correct horse"),
        (".env.local", "PASSWORD = {}  # Mine", "hunter2"),
        ("app/prod.env", "STRIPE={}", "a1b2c3d4e5f6a7b8c9d0e1f2"),
        (".env", "DATABASE_URL=postgres://app:{}@db/app", "s3cretive"),
        (".env", "SMTP_PASS={}", "open-sesame"),
        (".env", "api_token={}", "abcdefgh"),
        ("compose.yaml", "    POSTGRES_PASSWORD: {}", "open-sesame"),
        ("Dockerfile", "ENV JWT_SECRET={}", "open-sesame"),
        ("settings.json", '{{"clientSecret": "{}"}}', "open-sesame"),
        ("a.py", 'password = "{}"', "open-sesame"),
        ("", "curl -s -u app:{} http://db", "open-sesame"),
        ("", 'curl -H "Authorization: Bearer {}" http://db', "a1b2c3d4e5f6a7b8"),
        ("", "curl -H 'X-Api-Key: {}' http://db", "a1b2c3d4e5f6a7b8"),
        ("", "deploy --api-key {} now", "a1b2c3d4e5f6a7b8"),
    ],
)
def test_a_secret_is_known_by_its_name(file, line, secret):
    text = line.format(secret)
    assert {text[span.start : span.end] for span in Redactor().spans(text, file)} == {secret}


@pytest.mark.parametrize(
    ("file", "line"),
    [
        (".env", "MODEL=claude-3-5-sonnet-20241022\nMAX_TOKENS=100000\nPORT=8080"),
        (".env.example", "API_KEY=your-key-here\nPASSWORD=\nSECRET=${SECRET}"),
        ("a.py", 'password = os.environ["PASSWORD"]\nsorted(rows, key=len)\nkey = "customer_id"'),
        ("", "docker run -u 1000:1000 app; curl -u app:$PASSWORD -H 'Authorization: Bearer $ORDERS_TOKEN'"),
        ("package.json", '"parse-passwd": "^1.0.0"'),
        ("a.py", "def log_in(password: str, token=None): ..."),
    ],
)
def test_settings_and_code_are_no_secrets(file, line):
    assert Redactor().spans(line, file) == []


def test_a_secret_of_an_env_file_is_masked_wherever_it_turns_up(graded, tmp_path):
    secret = "correct-horse-battery"
    source = f"def shout(text):\n    raise OSError('Refused {secret}')\n"
    files = {"solution.py": source, ".env": f"PASSWORD={secret}\r\n"}
    (added,) = rk.add(graded, write(tmp_path / "careless", files)).added
    rk.grade(graded)
    assert [name for name, text in published(graded).items() if secret in text] == []
    assert "PASSWORD=[credential]" in rk.open_candidate(graded, added.id).shell("cat .env").stdout
    with zipfile.ZipFile(rk.share(graded, tmp_path / "b.zip", reviewer="B").path) as copy:
        assert [name for name in copy.namelist() if secret.encode() in copy.read(name)] == []

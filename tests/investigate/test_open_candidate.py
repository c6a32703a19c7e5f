"""A candidate in a notebook, on a reviewer's copy."""

import html
import re
import shutil

import nbclient
import nbformat
import pandas as pd
import pytest
from helpers import MANIFEST, SOLUTIONS, ids, new_cohort, new_packet, write
from widgets.using import User

import reviewkit as rk
from reviewkit.investigate.typed import arguments_text, parse_arguments, parse_requests

NAMED = """def shout(text):
    print("Zebulon Quarry was here")
    if text == "boom":
        raise ValueError("<b>no</b>")
    return text.encode().upper().decode()
"""
COMMANDS = '''
from reviewkit import Case, Endpoint, Reply, marker, require

def draw(rng):
    for kind, tail in (("one word", ""), ("two words", " b")):
        yield Case(check="echoes", kind=kind, data={"text": marker(rng) + tail})
        yield Case(check="serves", kind=kind, data={"text": marker(rng) + tail})

def echoes(submission, case):
    """It prints the file, its input and the endpoint's reply."""
    text = case.data["text"]
    endpoint = Endpoint(Reply(text))
    given = {"files": {"in.txt": "f"}, "env": {"URL": endpoint.url}, "stdin": "s"}
    run = submission.run("python", "app.py", endpoints=[endpoint], **given)
    require(run.stdout == f"fs{text}\\n", "The output is wrong.", expected=f"fs{text}\\n", got=run.stdout)

def serves(submission, case):
    """It sends the body back."""
    with submission.serve("python", "app.py", "serve") as client:
        reply = client.post("/echo", content=case.data["text"]).text
    require(reply == case.data["text"], "The reply is wrong.", expected=case.data["text"], got=reply)
'''
APP = """import http.server, os, sys, urllib.request
def same(text): return text
class Echo(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = same(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200); self.send_header("ETag", "v1"); self.end_headers(); self.wfile.write(body)
if sys.argv[1:]:
    http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Echo).serve_forever()
print(open("in.txt").read() + input() + same(urllib.request.urlopen(os.environ["URL"]).read()).decode())
"""


def without_sealed(cohort, folder):
    return shutil.copytree(cohort, folder / "copy", ignore=shutil.ignore_patterns("sealed"))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    root = tmp_path_factory.mktemp("investigated")
    packet = new_packet(root / "packet", f"format = 2\nexamples = true\n{MANIFEST}")
    solutions = {name: SOLUTIONS[name] for name in ("right", "ascii-only", "no-entry")}
    solutions["Zebulon Quarry"] = {"solution.py": NAMED, "README.md": "# By Zebulon Quarry\n\n*Tested.*\n"}
    return new_cohort(root, solutions, packet=packet, grade=True)


@pytest.fixture
def them(original, tmp_path):
    return rk.open_candidate(without_sealed(original, tmp_path), ids(original)["Zebulon Quarry"])


def test_an_example_replays_and_can_be_changed_and_saved(them, tmp_path):
    assert isinstance(them.examples, pd.DataFrame)
    assert list(them.checks.query("status == 'fail'")["id"]) == ["upper-case"]
    example, run = them.examples.iloc[0], them.replay(0)
    assert run.value == example["got"] != example["expected"]
    assert (run.lines, run.stdout) == ({"solution.py": [2, 3, 5]}, "[name] was here\n")
    assert f"them.call({example['args'][0]!r})" in repr(them.edit(0))

    thrown = them.call("boom")
    assert (thrown.value, thrown.lines) == (None, {"solution.py": [2, 3, 4]})
    assert "ValueError: &lt;b&gt;no" in thrown._repr_html_()
    assert them.call("é", files={"solution.py": "shout = str.upper"}).value == "É"
    with pytest.raises(rk.InputError, match="a set is not JSON"):
        them.call({1})

    copy = tmp_path / "copy"
    them.call("ñandú").save("Accents are left alone", by="Reviewer A")
    assert rk.standing(copy, them.id, "Reviewer B").findings == []
    rk.report(copy)
    page = (copy / f"reports/{them.id}.html").read_text()
    assert [each for each in ("Accents are left alone", "ñANDú") if each not in page] == []


def test_a_saved_run_says_what_was_changed_and_is_saved_once(them, tmp_path, monkeypatch):
    def findings():
        return rk.standing(tmp_path / "copy", them.id).findings

    with pytest.raises(rk.InputError, match="needs its author"):
        them.call("é").save("Mended", by="Your name")
    monkeypatch.setenv("REVIEWKIT_REVIEWER", "Reviewer A")
    for _ in range(2):
        saved = them.call("é", files={"solution.py": "shout = str.upper"}).save("Mended", by="Your name")
    rows = dict(saved.evidence.table)
    assert [each.author for each in findings()] == ["Reviewer A"] and "Got" not in rows
    assert (rows["Given solution.py"], rows["The changed code gave"]) == ("shout = str.upper", '"É"')
    rk.retract(tmp_path / "copy", saved, by="Reviewer A")
    them.call("é", files={"solution.py": "shout = str.upper"}).save("Mended")
    assert len(findings()) == 1
    assert "not the work as it was sent" in repr(them.shell("true", files={"solution.py": ""}))
    assert "not the work as it was sent" not in repr(them.shell("true", files={"in.txt": ""}))


def test_where_shows_a_file_that_both_inputs_ran(original, tmp_path):
    cohort = shutil.copytree(original, tmp_path / "spring")
    solution = "from case import up\ndef shout(text):\n    if not text.isascii():\n        pass\n"
    files = {"solution.py": f"{solution}    return up(text)\n"}
    files["case.py"] = "def up(text):\n    return text.encode().upper().decode()\n"
    (added,) = rk.add(cohort, write(tmp_path / "two-files", files)).added
    rk.grade(cohort)
    shown = repr(rk.open_candidate(cohort, added.id).replay(0).where())
    assert shown.index("solution.py") < shown.index("case.py") < shown.index("text.encode()")


def test_a_line_runs_as_in_a_shell_with_files_and_variables(them):
    run = them.shell(
        "cat a.txt - > b.txt && echo $WORD | tr a-z A-Z", files={"a.txt": "1"}, env={"WORD": "hi"}, stdin="2"
    )
    assert (run.exit_code, run.stdout, run.written) == (0, "HI\n", {"b.txt": "12"})
    assert them.run("cat", "README.md").stdout.startswith("# By [name]")


def test_files_are_masked_and_rendered(them):
    assert them.files["README.md"] == "# By [name]\n\n*Tested.*\n"
    assert "<em>Tested.</em>" in them.files["README.md"]._repr_html_()
    assert "LICENSE" not in them.files


def test_names_are_masked_before_grading(original, tmp_path):
    cohort = shutil.copytree(original, tmp_path / "spring")
    (added,) = rk.add(
        cohort, write(tmp_path / "Odalys Fenwick", {"solution.py": "shout = lambda _: 'Odalys Fenwick'"})
    ).added
    for place in (cohort, without_sealed(cohort, tmp_path)):
        them = rk.open_candidate(place, added.id)
        assert (them.call("x").value, len(them.examples)) == ("[name]", 0)
        assert "Fenwick" not in them.files["solution.py"]


def test_one_input_shows_who_agrees_with_whom(original):
    frame, who = rk.ask_everyone(original, "é").set_index("id"), ids(original)
    assert frame.loc[[who["ascii-only"], who["Zebulon Quarry"], who["right"]], "group"].tolist() == [1, 1, 2]
    assert frame.loc[who["right"], "value"] == "É"
    assert pd.isna(frame.loc[who["no-entry"], "group"])
    assert "entry file" in frame.loc[who["no-entry"], "error"]


def test_a_scratch_notebook_survives_a_regrade(original, tmp_path):
    cohort, candidate = shutil.copytree(original, tmp_path / "spring"), ids(original)["right"]
    path = rk.open_candidate(cohort, candidate).keep("Reviewer A")
    notebook = nbformat.read(path, 4)
    notebook.cells.append(nbformat.v4.new_code_cell("'mine'"))
    nbformat.write(notebook, path)
    rk.grade(cohort, force=True)
    assert "'mine'" in rk.open_candidate(cohort, candidate).keep("Reviewer A").read_text()


def test_keep_takes_the_cells_that_were_run(original, tmp_path):
    cohort, candidate = shutil.copytree(original, tmp_path / "spring"), ids(original)["right"]
    opening = f"import reviewkit\nthem = reviewkit.open_candidate({str(cohort)!r}, {candidate!r})"
    codes = [opening, "them.call('mine')", "them.keep('Reviewer A')", "them.keep('Reviewer A')"]
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, codes)])
    nbclient.execute(notebook, kernel_name="python3")
    (scratch,) = (cohort / "scratch").iterdir()
    assert [cell.source for cell in nbformat.read(scratch, 4).cells[-2:]] == codes[:2]
    assert "edits that you have not run" in notebook.cells[2].outputs[0].text


def test_commands_and_requests_replay_on_a_copy(tmp_path):
    manifest = 'format = 2\nexamples = true\nname = "a"\npass_mark = 2\n'
    manifest += 'runtime.language = "python"\nentry.file = "app.py"\n'
    manifest += 'check = [{ id = "echoes", points = 1 }, { id = "serves", points = 1 }]'
    files = {"packet.toml": manifest, "prompt.md": "Echo.", "sealed/checks.py": COMMANDS}
    packet = write(tmp_path / "packet", files | {"sealed/solutions/reference/app.py": APP})
    wrong = {"app.py": APP.replace("return text", "return text.split()[0]")}
    cohort = new_cohort(tmp_path, {"wrong": wrong}, packet=packet, grade=True)
    them = rk.open_candidate(without_sealed(cohort, tmp_path), ids(cohort)["wrong"])
    assert them.examples["kind"].tolist() == ["two words", "two words"]
    _, request = them.replayable
    sheet = (cohort / f"reports/{them.id}.html").read_text().partition('id="examples"')[0]
    assert "POST /echo mandarin b" in sheet
    assert them.replay(0).stdout == "fsmandarin\n"
    assert (them.replay(1).status, them.replay(1).value) == (200, "mandarin")
    assert request.twin.exchanges[-1]["status"] == 200
    both = them.send("POST /echo mine too\nPOST /echo last")
    saved = both.save("Both replies", by="Reviewer A").evidence.table
    assert both.value == "last"
    assert [text for label, text in saved if label == "It answered"] == ["200 mine", "200 last"]
    modes = [them.send("POST /echo x", env={"MODE": mode}).save(by="Reviewer A").time for mode in "aba"]
    assert modes[0] == modes[2] != modes[1]
    asked = rk.ask_everyone(cohort, "POST /echo to all")
    assert asked[["value", "status"]].to_numpy().tolist() == [["to", 200]]
    for number in range(2):
        scope = {"them": them}
        exec(html.unescape(re.search("<pre>(.*)</pre>", them.edit(number).body, re.DOTALL)[1]), scope)
        assert "mandarin" in (scope["run"].value or scope["run"].stdout)

    user = User(rk.Workbench(cohort, "Reviewer A"))
    user.tab("Try it")
    user.click("1. two words")
    user.type("What the command reads", "changed")
    user.click("Run")
    assert "It printedfchangedmandarin" in user.text
    user.click("2. two words")
    user.type("Your input", user.typed("Your input") + "\nPOST /echo one more")
    user.click("Run")
    assert "SentPOST /echo one moreIt answered200 oneWithetag: v1" in user.text


def test_a_service_that_passed_is_started_as_the_public_cases_started_it(tmp_path):
    packet = rk.Packet.find("order-desk")
    solutions = {"right": packet.solution("reference", packet.runtime().major)}
    cohort = new_cohort(tmp_path, solutions, packet=packet, grade=True)
    them = rk.open_candidate(without_sealed(cohort, tmp_path), ids(cohort)["right"])
    assert rk.standing(cohort, them.id).score >= 85 and them.replayable == []
    run = them.send('POST /items {"sku": "ink", "stock": 3}\nPOST /orders {"sku": "ink", "quantity": 2}')
    assert (run.status, run.value["total_cents"]) == (201, 150)
    assert "them.send(" in repr(them.edit())

    user = User(rk.Workbench(cohort, "Reviewer A"))
    user.tab("Try it")
    assert user.typed("Your input").startswith('POST /items {"sku":"mug"')
    user.click("Run")
    assert re.search(r'total_cents": ?900', user.text)
    user.type("Your input", "get /items/mug")
    user.click("Run")
    assert "The first line is not a request" in user.text


@pytest.mark.parametrize(
    ("rows", "text", "arguments"),
    [
        ([["a"]], '{"name": "constructor"}', ['{"name": "constructor"}']),
        ([["a"]], 'say "hi"\\', ['say "hi"\\']),
        ([["a"]], '["a\\nb"]', ["a\nb"]),
        ([["a"]], "[1, 2]", ["[1, 2]"]),
        ([["a"]], "", [""]),
        ([[[1, 2]]], "[3]", [[3]]),
        ([[[1, 2]]], "[[3, 4]]", [[3, 4]]),
        ([[[[1, 2]]]], "[[3, 4]]", [[[3, 4]]]),
        ([[1, "b"]], '2, "c"', [2, "c"]),
        ([[1, "b"]], '[2, "c"]', [2, "c"]),
    ],
)
def test_typed_arguments_are_read_as_the_public_rows_suggest(rows, text, arguments):
    assert parse_arguments(text, rows) == arguments
    assert parse_arguments(arguments_text(arguments, rows), rows) == arguments


@pytest.mark.parametrize("first", ['POST /items {"n": 1}', "POST /echo some text", "GET /items", "POST /a {"])
@pytest.mark.parametrize("line", ["get /items", "GTE /items", "GET items", "/items", "GET http://a/items"])
def test_a_mistyped_request_is_refused_and_is_not_more_of_a_body(first, line):
    with pytest.raises(rk.InputError, match="Line 2 is not a request"):
        parse_requests(f"{first}\n{line}")


def test_a_body_may_have_several_lines():
    bodies = ['{\n  "n": 1\n}', "a,b\n1,2", '{"n": 1}\n{"n": 2}']
    assert [each.body for each in parse_requests("\n".join(f"POST /a {body}" for body in bodies))] == bodies


def test_requests_are_typed_as_they_are_shown():
    text = 'POST /orders {"n": 1}\n  idempotency-key: a\nGET /items/b?full=1'
    first, second = parse_requests(text)
    assert first.headers == {"content-type": "application/json", "idempotency-key": "a"}
    assert (first.body, second.method, second.path) == ('{"n": 1}', "GET", "/items/b?full=1")
    assert f"{first.given}\n{second.given}" == text

"""A cohort whose work calls one pinned model: what is sent, what is kept, and who is blamed."""

import itertools
import json
import shutil
import subprocess
import threading
import time
import zipfile

import pytest
from helpers import cli, command, ids, markers, new_cohort, published, rows, wait_until, write
from scripted import KEY, NO_CREDIT, model
from widgets.using import User

import reviewkit as rk
from reviewkit import Reply, ScriptedModel, Turn

MANIFEST = """
format = 3
name = "ask"
pass_mark = 5
examples = true

[runtime]
language = "python"

[entry]
file = "solution.py"
{entry}

[model]
calls = 3
tokens = 1000

[limits]
row_seconds = {seconds}

[[check]]
id = "answers"
points = 9
credit = "share"
"""
DRAW = """

def draw(rng):
    for text, public in (("hello", True), (marker(rng), False), (marker(rng) + "?", False)):
        kind = "a question" if "?" in text else "a word"
        yield Case(check="answers", kind=kind, public=public, label="a greeting" * public, {given})
"""
ROWS = '''
from reviewkit import Case, marker

def answers(submission, case):
    """The model's reply is returned."""
    submission.expect(case)
''' + DRAW.format(given="args=[text], expect=text.upper()")
COMMANDS = '''
from reviewkit import Case, marker, require

def answers(submission, case):
    """The model's reply is printed."""
    run = submission.run(stdin=case.data["text"])
    require(run.stdout.strip() == case.data["text"].upper(), "That is not the reply.", got=run.output)
''' + DRAW.format(given='data={"text": text}')
CLIENT = """
import json, os, sys, time, urllib.request, uuid

def post(body, path="/chat/completions", timeout=None):
    headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + path, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request, timeout=timeout))

def ask(text, system="Shout it.", timeout=None, **more):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    reply = post({"model": "their-own", "messages": messages, **more}, timeout=timeout)
    return reply["choices"][0]["message"]["content"]

def answer(text):
    try:
        return EXPRESSION
    except OSError:
        return "Sorry."

if __name__ == "__main__":
    print(answer(sys.stdin.read()))
"""
STAMPED = "ask(text, f'Shout it. It is {time.ctime()}, {time.time()}. Request {uuid.uuid4()}.')"


def solution(expression="ask(text)"):
    return {"solution.py": CLIENT.replace("EXPRESSION", expression)}


def shout(prompt):
    return Turn(prompt.said_by("user").upper(), tokens=(7, 3))


def new_packet(root, as_command=False, seconds=5):
    entry = 'command = ["python", "solution.py"]' if as_command else 'function = "answer"'
    files = {
        "packet.toml": MANIFEST.format(entry=entry, seconds=seconds),
        "prompt.md": "Ask the model.\n",
        "workspace/solution.py": "def answer(text):\n    return ''\n",
        "sealed/checks.py": COMMANDS if as_command else ROWS,
    }
    return write(root / "packet", files)


def cohort_of(root, expressions, packet=None, **options):
    solutions = {name: solution(each) for name, each in expressions.items()}
    return new_cohort(root, solutions, packet=packet or new_packet(root), model="pinned", **options)


def scores(cohort):
    return {name: row["score"] for name, row in rows(cohort).items()}


@pytest.fixture(scope="module")
def recorded_once(tmp_path_factory):
    work = {
        "plain": "ask(text)",
        "alike": "ask(text).strip()",
        "stamped": STAMPED,
        "careless": STAMPED + ".rstrip('?')",
        "private": "ask(text, 'A prompt that nobody else wrote.')",
    }
    root = tmp_path_factory.mktemp("recorded")
    with model(ScriptedModel(shout)) as endpoint:
        cohort = cohort_of(root, work)
        return cohort, endpoint, cli("grade", cohort)


@pytest.fixture
def recorded(recorded_once, tmp_path):
    return shutil.copytree(recorded_once[0], tmp_path / "spring")


def test_one_model_answers_everyone_and_equal_requests_are_paid_for_once(recorded_once):
    cohort, endpoint, graded = recorded_once
    assert scores(cohort) == {"plain": 9, "alike": 9, "stamped": 9, "private": 9, "careless": 6}
    assert {each.body["model"] for each in endpoint.prompts} == {"pinned"}
    assert {each.header("authorization") for each in endpoint.requests} == {f"Bearer {KEY}"}
    assert sum(each.said_by("system") == "Shout it." for each in endpoint.prompts) == 3
    most = int(graded.stderr.partition("may spend at most ")[2].split()[0].replace(",", ""))
    assert len(endpoint.prompts) <= most


def test_hidden_prompts_and_replies_are_only_under_sealed(recorded_once, tmp_path):
    cohort = recorded_once[0]
    rk.share(cohort, tmp_path / "copy.zip", reviewer="Reviewer")
    with zipfile.ZipFile(tmp_path / "copy.zip") as copy:
        texts = [
            *published(cohort).values(),
            *(copy.read(name).decode("latin-1") for name in copy.namelist()),
        ]
    outside, sealed = "".join(texts).lower(), b"".join(rk.read_tree(cohort / "sealed/replies").values())
    for hidden in markers(cohort):
        assert hidden.lower() not in outside and hidden.upper().encode() in sealed
    assert KEY.lower() not in outside and KEY.encode() not in sealed
    assert rk.verify(cohort).problems == []


def test_the_search_for_examples_stores_no_passage_of_a_sealed_file_outside_sealed(tmp_path):
    policy = "Refunds above the limit need the written word of a second manager, and are paid within a week."
    laid = 'files={} if case.public else {"policy.md": Path(__file__).with_name("policy.md").read_text()},'
    packet = new_packet(tmp_path, as_command=True)
    checks = "from pathlib import Path\n" + COMMANDS.replace("stdin=", f"{laid} stdin=")
    write(packet / "sealed", {"checks.py": checks, "policy.md": f"# Policy\n\n{policy}\n"})
    work = {"quotes": "ask(text, open('policy.md').read()[15:] if text != 'hello' else 'Shout.').rstrip('?')"}
    with model(ScriptedModel(shout)):
        cohort = cohort_of(tmp_path, work, packet, grade=True)
    assert scores(cohort) == {"quotes": 6}
    assert b"second manager" in b"".join(rk.read_tree(cohort / "sealed/replies").values())
    assert [name for name, text in published(cohort).items() if "second manager" in text] == []


def test_a_copy_lacks_prompts_with_a_password_and_those_of_someone_half_forgotten(tmp_path):
    password = "-".join(["correct", "horse", "42"])
    solutions = {
        "careless": solution("ask(text, open('.env').read().partition('=')[2])")
        | {".env": f"PASSWORD={password}"},
        "gone": solution("ask(text, 'A prompt that nobody else wrote.')"),
    }
    with model(ScriptedModel(shout)):
        cohort = new_cohort(tmp_path, solutions, packet=new_packet(tmp_path), model="pinned", grade=True)
    gone = ids(cohort)["gone"]
    forgotten = shutil.copytree(cohort, tmp_path / "other")
    rk.forget(forgotten, gone, yes=True)
    shutil.copytree(forgotten / "reviews", cohort / "reviews", dirs_exist_ok=True)
    with zipfile.ZipFile(rk.share(cohort, tmp_path / "copy.zip", reviewer="Reviewer").path) as copy:
        everything = b"".join(map(copy.read, copy.namelist())).decode("latin-1")
    assert password not in everything and "nobody else wrote" not in everything


def test_what_a_model_predicts_of_hidden_labels_is_sealed_and_on_no_page(tmp_path):
    checks = """
from pathlib import Path
from reviewkit import Case, Labels

LABELS = Labels(Path(__file__).with_name("labels.csv"), "accuracy", id="id", column="label")

def draw(rng):
    return [Case(check="answers", public=True)]

def answers(submission, case):
    'The birds are named.'
    submission.measure(*LABELS.score(submission.run().stdout))
"""
    packet = new_packet(tmp_path, as_command=True)
    manifest = (
        (packet / "packet.toml").read_text().replace('credit = "share"', "metric = { zero = 0, full = 1 }")
    )
    labels = "id,label\n1,gannet\n2,puffin\n"
    write(packet, {"packet.toml": manifest, "sealed/checks.py": checks, "sealed/labels.csv": labels})
    work = {"asks": "'id,label' + ''.join(chr(10) + n + ',' + ask(n) for n in '12')"}
    with model(ScriptedModel("gannet", "puffin")):
        cohort = cohort_of(tmp_path, work, packet, grade=True)
    assert rk.grade(cohort, force=True).problems == [] and scores(cohort) == {"asks": 9}
    assert [name for name, text in published(cohort).items() if "puffin" in text] == []


def test_a_regrade_needs_no_endpoint_and_gives_the_same_bytes_though_prompts_hold_the_time(recorded):
    before = {name: rk.read_tree(recorded / name) for name in ("results", "replies", "sealed/replies")}
    assert rk.grade(recorded, force=True).problems == []
    assert {name: rk.read_tree(recorded / name) for name in before} == before


def test_a_void_needs_no_endpoint(recorded):
    [case] = rk.standing(recorded, ids(recorded)["careless"]).result.checks[0].hidden_failed
    rk.void(recorded, case, by="Lead", reason="Unclear.", yes=True)
    assert set(scores(recorded).values()) == {9}


def test_reports_and_loaders_give_calls_tokens_the_conversation_and_an_interval(recorded_once):
    cohort = recorded_once[0]
    careless = rows(cohort)["careless"]
    used = ["model_calls", "model_input_tokens", "model_output_tokens"]
    assert [careless[each] for each in used] == [3, 21, 9]
    assert rk.load_scores(cohort)[used].sum().tolist() == [15, 105, 45]
    line = rk.load_checks(cohort).set_index("candidate").loc[careless["id"]]
    assert line.on_model and (line.value, line.low, line.high) == pytest.approx(
        (0.667, 0.208, 0.939), abs=1e-3
    )
    page = (cohort / f"reports/{careless['id']}.html").read_text()
    for words in ("rests on a model", "21% to 94%", "21 in, 9 out", careless["pins"]["replies"], "HELLO"):
        assert words in page
    assert "Conversation: a greeting" in page and "<dt>Assistant</dt>" in page
    assert "21 in, 9 out" in (cohort / "reports/index.html").read_text()
    assert "3 calls (tokens: 21 in, 9 out)" in User(rk.Panel(cohort)).text


def test_a_reviewer_replays_an_example_from_a_copy_and_never_gets_a_sealed_reply(recorded, tmp_path):
    careless, plain = (ids(recorded)[name] for name in ("careless", "plain"))
    rk.share(recorded, tmp_path / "copy.zip", reviewer="Reviewer")
    shutil.unpack_archive(tmp_path / "copy.zip", tmp_path / "copy")
    [settings] = (tmp_path / "copy").rglob("cohort.toml")
    run = rk.open_candidate(settings.parent, careless).replay()
    assert run.value == run.example.got != "Sorry." and f"Assistant  {run.example.expected}" in repr(
        run.view()
    )

    hidden = next(case for case in rk.read_cases(recorded / "sealed/cases.jsonl") if not case.public)
    them = rk.open_candidate(recorded, plain)
    assert them.call("hello").value == "HELLO"
    assert "no endpoint is set" in them.call(*hidden.args).error


def test_forget_removes_a_persons_prompts_and_keeps_the_replies_that_others_need(recorded):
    def stored():
        return {**rk.read_tree(recorded / "replies"), **rk.read_tree(recorded / "sealed/replies")}

    before, people = stored(), ids(recorded)
    assert any(b"nobody else wrote" in data for data in before.values())
    for name in ("private", "alike"):
        cli("forget", recorded, people[name], "--yes")
    assert not any(b"nobody else wrote" in data for data in stored().values())
    assert sum(name.startswith("shared/") for name in before.keys() - stored().keys()) == 3
    assert rk.grade(recorded, [people["plain"]]).problems == [] and scores(recorded)["plain"] == 9


def test_an_edited_reply_is_found_and_is_never_a_score(recorded):
    for path in (recorded / "sealed/replies/shared").iterdir():
        path.write_text(path.read_text().replace("assistant", "somebody"))
    assert any("repl" in each for each in rk.verify(recorded).problems)
    rk.grade(recorded, [ids(recorded)["plain"]])
    assert rows(recorded)["plain"]["verdict"] == "ungraded"


def test_a_repeated_request_gets_a_reply_of_its_own_and_a_command_is_replayed(tmp_path):
    counter = itertools.count()
    work = {"votes": "text.upper().strip('?') if len({ask(text), ask(text), " + STAMPED + "}) == 3 else ''"}
    with model(ScriptedModel(lambda _: f"Reply {next(counter)}.")):
        cohort = cohort_of(tmp_path, work, new_packet(tmp_path, as_command=True), grade=True)
    assert scores(cohort) == {"votes": 6}
    them = rk.open_candidate(cohort, ids(cohort)["votes"])
    run = them.replay()
    assert run.error is None and run.stdout.strip() and repr(run.view()).count("Reply ") == 3
    assert "no endpoint is set" in them.run("python", "solution.py", stdin="other", like=0).error


@pytest.mark.parametrize(("fault", "cause"), [(Reply({}, 429), "rate limit"), (NO_CREDIT, "out of credit")])
def test_an_outage_is_never_a_score_though_the_work_catches_it(tmp_path, fault, cause):
    script = [shout, shout, fault]
    with model(ScriptedModel(*script)):
        cohort = cohort_of(tmp_path, {"plain": "ask(text)"})
        cli("grade", cohort, code=1)
    row = rows(cohort)["plain"]
    assert (row["verdict"], row["score"]) == ("ungraded", None) and cause in row["checks"][0]["reason"]
    with model(ScriptedModel(shout)) as mended:
        cli("grade", cohort)
    assert scores(cohort) == {"plain": 9} and len(mended.prompts) == 1


def test_waiting_for_the_model_is_not_the_candidates_time_even_by_their_own_timer(tmp_path):
    def slowly(prompt):
        time.sleep(1.5 * (prompt.said_by("user") == "hello"))
        return shout(prompt)

    work = {"patient": "ask(text)", "hasty": "ask(text, 'Quickly.', timeout=0.7)"}
    with model(ScriptedModel(slowly)) as endpoint:
        cohort = cohort_of(tmp_path, work, new_packet(tmp_path, seconds=1), grade=True)
    assert scores(cohort) == {"patient": 9, "hasty": 9} and len(endpoint.prompts) == 6


def test_going_over_a_limit_is_the_candidates_failure_with_that_reason(tmp_path):
    work = {
        "calls": "[ask(text) for _ in range(4)][0]",
        "tokens": "ask(text, 'Be long.')",
        "within": "[ask(text) for _ in range(3)][0]",
    }
    with model(ScriptedModel(lambda it: Turn("", tokens=(7, 1000)) if "Be long." in it else shout(it))):
        cohort = cohort_of(tmp_path, work, grade=True)
    assert scores(cohort) == {"calls": 0, "tokens": 0, "within": 9}
    assert "limit of 3 calls" in rows(cohort)["calls"]["checks"][0]["reason"]
    assert "limit of 1000 tokens" in rows(cohort)["tokens"]["checks"][0]["reason"]


def test_what_is_not_offered_is_never_sent_and_waits_for_a_person(tmp_path):
    picture = "[{'type': 'image_url', 'image_url': {'url': 'http://127.0.0.1:9/' + text}}]"
    work = {
        "such as web search": "ask(text, tools=[{'type': 'web_search'}])",
        "fetch a URL": f"ask({picture})",
        "format, which is not offered": "post({'messages': [text]}, '/messages')",
        "no embedding model": "post({'input': text}, '/embeddings')",
        "another model service": "urllib.request.urlopen('http://localhost:11434/api/chat')",
        "a hosted service": "urllib.request.urlopen('https://vendor.invalid/')",
    }
    with model(ScriptedModel(shout)) as endpoint:
        cohort = cohort_of(tmp_path, {f"person{n}": each for n, each in enumerate(work.values())}, grade=True)
    assert endpoint.requests == []
    for number, cause in enumerate(work):
        row = rows(cohort)[f"person{number}"]
        assert row["verdict"] == "ungraded" and cause in row["why"]


def test_embeddings_go_to_the_pinned_embedding_model(tmp_path):
    work = {"embeds": "post({'model': 'any', 'input': text}, '/embeddings')['data'] and text.upper()"}
    with model(ScriptedModel("Unused.")) as endpoint:
        cohort = cohort_of(tmp_path, work, embedding_model="vectors", grade=True)
    assert scores(cohort) == {"embeds": 9}
    assert {each.json()["model"] for each in endpoint.requests} == {"vectors"}


def test_a_killed_grading_keeps_what_was_paid_for(tmp_path):
    killed = threading.Event()
    with model(ScriptedModel(shout, shout, lambda prompt: killed.wait(60) and 503)) as endpoint:
        cohort = cohort_of(tmp_path, {"stamped": STAMPED})
        with subprocess.Popen(command("grade", cohort), stderr=subprocess.DEVNULL) as grading:
            try:
                wait_until(lambda: len(endpoint.prompts) == 3)
            finally:
                grading.kill()
        killed.set()
    with model(ScriptedModel(shout)) as endpoint:
        cli("grade", cohort)
    assert scores(cohort) == {"stamped": 9} and len(endpoint.prompts) == 1


def test_init_pins_the_model_and_says_where_hidden_inputs_go(tmp_path):
    packet, cohort = new_packet(tmp_path), tmp_path / "spring"
    assert "--model" in cli("init", cohort, "--packet", packet, code=2).stderr and not cohort.exists()
    with model(ScriptedModel(shout), "chat,anthropic"):
        said = cli("init", cohort, "--packet", packet, "--model", "pinned").stderr
    assert "Hidden inputs will be sent" in said
    note = b"".join(rk.Cohort(cohort).handout.values()).decode()
    assert "chat completions" in note and "Anthropic" in note and "3 calls" in note

    rk.add(cohort, [write(tmp_path / "plain", solution())])
    with model(ScriptedModel(shout)) as elsewhere:
        settings = cohort / "cohort.toml"
        settings.write_text(settings.read_text().replace('"localhost"', '"models.invalid"'))
        rk.grade(cohort)
    assert elsewhere.requests == [] and "another machine" in json.dumps(rows(cohort))


def test_an_author_uses_the_model_that_the_work_or_the_environment_names(tmp_path, monkeypatch):
    packet = new_packet(tmp_path)
    write(packet / "sealed/solutions/reference", solution())
    with model(ScriptedModel(shout)) as endpoint:
        assert "is proved" in cli("packet", "check", packet).stdout
        monkeypatch.setenv("MODEL_NAME", "mine")
        assert rk.try_solution(packet, "reference").statuses == {"answers": "pass"}
    assert [endpoint.prompts[end].body["model"] for end in (0, -1)] == ["their-own", "mine"]


def test_init_only_warns_when_the_model_fails_the_reference(tmp_path):
    packet = new_packet(tmp_path)
    write(packet / "sealed/solutions/reference", solution())
    with model(ScriptedModel("No.")):
        said = cli("init", tmp_path / "spring", "--packet", packet, "--model", "weak").stderr
    assert "nothing shows that these can be passed: answers" in said

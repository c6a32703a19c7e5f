"""A reviewer's copy goes out as a zip, and its reviews come back."""

import base64
import gzip
import html
import io
import json
import pickle
import shutil
import subprocess
import tarfile
import zipfile
from random import Random

import nbformat
import pytest
from helpers import (
    CHECKS,
    FIXED_HIDDEN_INPUT,
    MANIFEST,
    RIGHT,
    cli,
    ids,
    markers,
    new_cohort,
    new_packet,
    pdf,
    published,
    rows,
    write,
)

import reviewkit as rk

A, B = "Reviewer A", "Reviewer B"


def unpacked(cohort, folder, reviewer):
    cli("share", cohort, folder.with_suffix(".zip"), "--for", reviewer)
    shutil.unpack_archive(folder.with_suffix(".zip"), folder)
    return folder / cohort.name


def test_a_copy_holds_nothing_sealed_nobody_elses_reviews_and_no_credential(graded, tmp_path):
    key, hidden = rk.planted_key(Random(1)), sorted(markers(graded))
    source = f'KEY = "{key}"  # {hidden[0]}\r\n{RIGHT}'
    rk.add(graded, write(tmp_path / "careless", {"solution.py": source, "README.md": "Hello\n"}))
    candidate = ids(graded)["careless"]
    rk.mark(graded, candidate, "style", 3, by=A, note="A private opinion")
    rk.note(graded, candidate, "My own words", by=B)
    workbench = json.loads((graded / "templates/workbench.ipynb").read_text())
    workbench["cells"][-1]["outputs"] = [
        {"output_type": "stream", "name": "stdout", "text": "A private opinion"}
    ]
    (graded / "templates/workbench.ipynb").write_text(json.dumps(workbench))
    rk.grade(graded)

    copy = unpacked(graded, tmp_path / "b", B)
    everything = b"".join(name.encode() + data for name, data in rk.read_tree(copy).items()).decode("latin-1")
    assert [each for each in (key, *hidden, "private opinion", A, "careless") if each in everything] == []
    assert not (copy / "sealed").exists()
    assert rk.verify(copy).problems == []
    assert [each.text for each in rk.standing(copy, candidate).events] == ["My own words"]
    assert rk.report(copy).problems == []
    page = (copy / f"reports/{candidate}.html").read_text()
    assert "[credential]" in page
    assert "upper" in page
    assert "already exists" in cli("share", graded, tmp_path / "b.zip", "--for", B, code=2).stderr


def test_copies_merge_any_number_of_times_and_differences_are_named(graded, tmp_path):
    candidate = ids(graded)["short-fails"]
    one, other = unpacked(graded, tmp_path / "a", A), unpacked(graded, tmp_path / "b", B)
    rk.mark(one, candidate, "style", 3, by=A)
    rk.comment(one, candidate, "solution.py", 2, 2, "A special case", by=A)
    rk.mark(other, candidate, "style", 0, by=B)
    with zipfile.ZipFile(tmp_path / "back.zip", "w") as archive:  # As Windows writes one.
        for name, data in rk.read_tree(other.parent).items():
            archive.writestr(name.replace("/", "\\"), data)

    assert "Added 2; 0 were" in cli("merge", graded, one).stdout
    assert rows(graded)["short-fails"]["verdict"] == "advance"
    said = cli("merge", graded, one.parent, tmp_path / "back.zip").stdout
    assert "Added 1; 2 were" in said
    assert f"Marks differ on style of {candidate}: 3 from {A}, 0 from {B}" in said
    assert "Added 0" in cli("merge", graded, tmp_path / "back.zip", tmp_path / "a.zip").stdout
    assert len(list((graded / "reviews").iterdir())) == 3


def test_only_valid_reviews_of_this_cohort_are_merged(graded, tmp_path):
    copy, candidate = unpacked(graded, tmp_path / "a", A), ids(graded)["right"]
    good = json.loads(
        rk.mark(copy, candidate, "style", 2, by=A, note=f"Saw {min(markers(graded))}").to_text()
    )
    faults = {
        "not in this cohort": {"candidate": "c-000000"},
        "attempt that this cohort lacks": {"submission": "0" * 64},
        "takes no mark": {"check": "keeps-digits"},
        "out of range": {"points": 30},
        "own judge": {"kind": "proposal"},
        "not a whole decision": {"kind": "decision", "check": None, "choice": "hire"},
        "Upgrade reviewkit": {"format": 99},
        "1 MiB": {"text": "x" * (1 << 20)},
    }
    for number, change in enumerate(faults.values()):
        text = json.dumps(good | {"author": f"Author {number}"} | change)
        (copy / f"reviews/{candidate}-{number}.json").write_text(text)
    (copy / f"reviews/{candidate}-cut.json").write_text("{")
    (copy / f"results/{candidate}.json").write_text("{}")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "a.zip").read_bytes()[:999])
    (tmp_path / "empty").mkdir()

    done = cli("merge", graded, tmp_path / "cut.zip", tmp_path / "empty", copy, code=2)
    assert [each for each in (*faults, "is damaged", "whole zip", "neither") if each not in done.stderr] == []
    (stored,) = rk.read_tree(graded / "reviews").values()
    assert json.loads(stored)["text"] == "Saw [hidden]"
    assert rows(graded)["right"]["score"] == 9


def test_a_forgotten_person_does_not_come_back_with_a_copy(graded, tmp_path):
    copy, candidate = unpacked(graded, tmp_path / "a", A), ids(graded)["right"]
    rk.note(copy, candidate, "Good", by=A)
    rk.forget(graded, candidate, yes=True)
    assert rk.merge(graded, copy).added == []
    assert rk.verify(graded).problems == []


@pytest.mark.parametrize("newline", ["\n", "\\n"])
def test_a_key_in_a_notebook_is_blanked_and_one_in_a_plot_is_left_out(graded, tmp_path, newline):
    body, key = base64.b64encode(Random(2).randbytes(48)).decode(), rk.planted_key(Random(1))
    begin, end = (f"-----{word} PRIVATE KEY-----" for word in ("BEGIN", "END"))
    plot = nbformat.v4.new_output("display_data", {"image/svg+xml": f"<svg><text>{key}</text></svg>"})
    cell = nbformat.v4.new_code_cell(f'KEY = """{begin}{newline}{body}{newline}{end}"""', outputs=[plot])
    notebook = nbformat.writes(nbformat.v4.new_notebook(cells=[cell]))
    (added,) = rk.add(graded, write(tmp_path / "careless", {"solution.py": RIGHT, "a.ipynb": notebook})).added
    rk.grade(graded)
    assert "svg+xml;base64" not in (graded / f"reports/{added.id}.html").read_text()
    copy = unpacked(graded, tmp_path / "b", B)
    assert [name for name, data in rk.read_tree(copy).items() if body.encode() in data] == []
    assert "KEY = " in rk.open_candidate(copy, added.id).files["a.ipynb"]


def test_a_secret_is_known_through_colours_and_among_options(graded, tmp_path):
    key, hidden, password = rk.planted_key(Random(1)), min(markers(graded)), Random(1).randbytes(6).hex()
    line = f'PASSWORD \x1b[1m=\x1b[0m \x1b[31m"\x1b[0m\x1b[31m{password}\x1b[0m\x1b[31m"\x1b[0m'
    said = f"\x1b[1m{key[:5]}\x1b[0m{key[5:]} for \x1b[1mQuillfeather\x1b[0m, done"
    outputs = [
        nbformat.v4.new_output("stream", text=said),
        nbformat.v4.new_output("error", ename="Error", evalue="", traceback=[line]),
    ]
    files = {
        "solution.py": f"{RIGHT}user='';password=str(user)\n",
        "a.ipynb": nbformat.writes(
            nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("go()", outputs=outputs)])
        ),
        "a.html": f'<span class="n">PASSWORD</span> <span>=</span> <span>&quot;{password}&quot;</span>',
        "run.log": f"{said}\n\x1b[1m{hidden[:4]}\x1b[0m{hidden[4:]}\nGET /?auth=Bearer%20{key}\n",
        "settings.json": json.dumps({"db": f"Server=db;User Id=sa;Password={password};"}),
        "Dockerfile": f"ENV DB_PASSWORD {password}\n",
    }
    (added,) = rk.add(graded, write(tmp_path / "Zoe Quillfeather", files)).added
    rk.grade(graded)
    copy, secrets = unpacked(graded, tmp_path / "b", B), (key[5:], hidden[4:], password)
    assert [each for each in (*secrets, "Quill") if each in "".join(published(graded).values())] == []
    assert [each for each in secrets if each.encode() in b"".join(rk.read_tree(copy).values())] == []
    shown = rk.open_candidate(copy, added.id).files
    assert "[credential] for [name], done" in shown["a.ipynb"]
    assert shown["solution.py"] == files["solution.py"]


def test_a_copy_is_found_however_deep_it_lies_in_a_zip(graded, tmp_path):
    copy = unpacked(graded, tmp_path / "back/home/Downloads/for-b", B)
    rk.note(copy, ids(graded)["right"], "Found", by=B)
    merged = rk.merge(graded, shutil.make_archive(tmp_path / "returned", "zip", tmp_path / "back"))
    assert [each.text for each in merged.added] == ["Found"]


def test_copies_at_several_depths_in_one_folder_are_all_merged(graded, tmp_path):
    for reviewer, folder in ((A, "back/a"), (B, "back/mail/from/b")):
        rk.note(unpacked(graded, tmp_path / folder, reviewer), ids(graded)["right"], "Found", by=reviewer)
    assert sorted(each.author for each in rk.merge(graded, tmp_path / "back").added) == [A, B]


def test_a_hidden_value_in_a_path_stays_out_of_a_copy_and_masks_keep_their_files(graded, tmp_path):
    one, other, *_ = sorted(markers(graded))
    files = {f"{one}.txt": "One", f"{other}.txt": "Other", "notes.txt": "By Mirela", "solution.py": RIGHT}
    (added,) = rk.add(graded, write(tmp_path / "Mirela", files)).added
    rk.grade(graded)
    copy = unpacked(graded, tmp_path / "b", B)
    everything = b"".join(name.encode() + data for name, data in rk.read_tree(copy).items()).decode("latin-1")
    assert [each for each in (one, other) if each in everything] == []
    assert rk.verify(copy).problems == []
    assert rk.report(copy).problems == []
    page = (copy / f"reports/{added.id}.html").read_text()
    assert [each in page for each in ("One", "Other", "By [name]", "Mirela")] == [True, True, True, False]


def test_a_link_cannot_read_a_sealed_file_that_the_setup_lays_in(tmp_path, monkeypatch):
    setup = "def setup(workspace):\n    import shutil\n"
    setup += "    shutil.copy(__file__.replace('checks.py', 'key.txt'), workspace)\n"
    packet = new_packet(tmp_path / "packet", checks=CHECKS + setup, **{"sealed/key.txt": "The answers"})
    cohort = new_cohort(tmp_path, {"one": {"solution.py": RIGHT}}, packet=packet, grade=True)
    assert rk.open_candidate(cohort, ids(cohort)["one"]).shell("cat key.txt").stdout == "The answers"
    monkeypatch.setenv("REVIEWKIT_SERVED", "1")
    with pytest.raises(rk.ReviewkitError, match="only sealed/ may hold"):
        rk.open_candidate(cohort, ids(cohort)["one"]).shell("cat key.txt")


def test_a_forgotten_latecomer_is_masked_in_work_that_was_graded_before_they_came(graded, tmp_path):
    files = {
        "solution.py": f"{RIGHT}# With Zebulon Quarry\n",
        "design.pdf": pdf(["Thanks to Zebulon Quarry"]),
    }
    work = write(tmp_path / "early", files)
    git = ["git", "-C", work, "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Pair with Zebulon Quarry"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    (early,) = rk.add(graded, work).added
    rk.grade(graded)
    (late,) = rk.add(graded, write(tmp_path / "Zebulon Quarry", {"solution.py": RIGHT})).added
    rk.forget(graded, late.id, yes=True)
    rk.report(graded, force=True)
    page = (graded / f"reports/{early.id}.html").read_text()
    assert "Pair with" in page and "Thanks to" in page and "Quarry" not in page


def test_a_credential_is_masked_before_a_long_example_is_cut(tmp_path):
    key = rk.planted_key(Random(1))
    said = " ".join(map(str, range(200))) + f" {key} " + "and so on " * 10
    said = said[: said.index(key) + 84]
    source = f"shout = lambda text: {said!r} if text.startswith('zq') else text.upper()"
    packet = new_packet(tmp_path / "packet", f"format = 2\nexamples = true\n{MANIFEST}")
    cohort = new_cohort(tmp_path, {"one": {"solution.py": source}}, packet=packet, grade=True)
    assert rk.standing(cohort, ids(cohort)["one"]).result.examples
    assert [name for name, text in published(cohort).items() if key[4:] in text] == []


def test_a_copy_speaks_only_for_the_person_that_it_was_made_for(graded, tmp_path):
    candidate = ids(graded)["short-fails"]
    rk.mark(graded, candidate, "style", 0, by=A)
    copy = unpacked(graded, tmp_path / "b", B)
    rk.mark(copy, candidate, "style", 3, by=A.upper())
    rk.note(copy, candidate, "My own", by=B.lower())
    (record,) = (path for path in (copy / "reviews").iterdir() if not path.name.startswith("c-"))

    done = cli("merge", graded, copy, code=2)
    assert "Added 1" in done.stdout and f"speaks only for {B}" in done.stderr
    record.write_text(record.read_text().replace(B, A))
    assert "does not say whom" in cli("merge", graded, copy, code=2).stderr
    record.unlink()
    for review in (copy / "reviews").iterdir():
        rk.merge(graded, review)
    assert rows(graded)["short-fails"]["verdict"] == "below-bar"

    cli("merge", graded, copy, "--from", A)
    assert rows(graded)["short-fails"]["verdict"] == "advance"


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def word_file(*runs):
    text = "".join(f"<w:r><w:t>{run}</w:t></w:r>" for run in runs)
    return zipped(
        {"word/document.xml": f'<w:document><w:p>{text}</w:p><w:a w:fontKey="1a2b3c4d5e6f7a8b9c"/>'}
    )


def test_archives_and_documents_are_searched_and_the_harmless_ones_go(graded, tmp_path):
    key, hidden = rk.planted_key(Random(1)), min(markers(graded))
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w:xz") as archive:
        archive.add(write(tmp_path / "old", {"cases.txt": hidden}), "old")
    harmless = {
        "solution.py": RIGHT.encode(),
        "data.zip": zipped({"a.txt.gz": gzip.compress(b"Nothing much")}),
        "design.docx": word_file("Queues ", "everywhere"),
        "design.pdf": pdf(["Queues everywhere", "API_KEY=", "Whatever you like"]),
        "jobs.pkl": pickle.dumps([b"\0", f"task-{Random(1).randbytes(24).hex()}"]),
        "chart.png": b"\x89PNG\r\n\x1a\n\0" + Random(1).randbytes(50_000),
    }
    kept_back = {
        "nested.jar": zipped({"lib/inner.zip": zipped({"config.py.gz": gzip.compress(key.encode())})}),
        "settings.zip": zipped({"app/.env": "DB_PASSWORD=correct-horse-battery\n"}),
        "renamed.bin": tar.getvalue(),
        "cut.zip": zipped({"a.txt": "Words"})[:-30],
        "other.7z": b"7z\xbc\xaf\x27\x1c\0",
        "notes.docx": word_file(hidden[:7], hidden[7:]),
        "notes.pdf": pdf([f"Use {key}"]),
        "wrapped.pdf": pdf([key[:12], key[12:]]),
        "curled.docx": word_file(html.escape(FIXED_HIDDEN_INPUT.replace('"its"', "\u201cits\u201d"))),
        "cache.pkl": pickle.dumps([b"\0", f"sk-{Random(1).randbytes(24).hex().title()}"]),
    }
    (added,) = rk.add(graded, write(tmp_path / "careless", harmless | kept_back)).added
    said = cli("share", graded, tmp_path / "b.zip", "--for", B)
    assert [name for name in harmless | kept_back if name in said.stdout + said.stderr] == [*kept_back]
    shutil.unpack_archive(tmp_path / "b.zip", tmp_path / "b")
    copy = tmp_path / "b/spring"
    assert rk.read_tree(copy / "submissions" / added.id / added.digest) == harmless
    assert rk.verify(copy).problems == []


@pytest.mark.parametrize("inside", [pytest.param("helper.py", marks=pytest.mark.slow), "helper_data.zip"])
def test_installed_packages_that_hold_a_key_are_left_out(tmp_path, inside):
    line = f'KEY = "{rk.planted_key(Random(1))}"\n'
    about = {
        "helper-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: helper\nVersion: 1.0\n",
        "helper-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "helper-1.0.dist-info/RECORD": "",
    }
    name, secret = "helper-1.0-py3-none-any.whl", line if inside.endswith(".py") else zipped({"a.py": line})
    solutions = {
        who: {"solution.py": RIGHT, "requirements.txt": f"./{name}\n", name: zipped(about | files)}
        for who, files in {"careless": {inside: secret}, "careful": {"clean.py": ""}}.items()
    }
    manifest = "format = 2\n" + MANIFEST.replace('"python"', '"python"\ndependencies = "submission"')
    cohort = new_cohort(tmp_path, solutions, packet=new_packet(tmp_path / "packet", manifest), grade=True)
    assert list((cohort / "dependencies").rglob(inside))
    copy = unpacked(cohort, tmp_path / "b", B)
    assert not list(copy.rglob(inside)) and list(copy.rglob("clean.py"))


def test_a_latecomers_name_leaves_source_documents_and_copies(graded, tmp_path):
    works = {
        "in-source": {"solution.py": f"{RIGHT}# With Zebulon Quarry\n"},
        "in-a-paper": {"solution.py": RIGHT, "design.pdf": pdf(["Thanks to Zebulon", "Quarry"])},
    }
    rk.add(graded, [write(tmp_path / name, files) for name, files in works.items()])
    rk.grade(graded)
    assert sum("Quarry" in text for name, text in published(graded).items() if name.endswith(".html")) == 2
    rk.add(graded, write(tmp_path / "Zebulon Quarry", {"solution.py": RIGHT}))
    copy = unpacked(graded, tmp_path / "b", B)
    assert "Quarry" not in rk.open_candidate(copy, ids(graded)["in-source"]).files["solution.py"]
    assert (
        "does not know what to mask" in rk.open_candidate(copy, ids(graded)["in-a-paper"]).deliverable().body
    )
    rk.grade(graded)
    assert [name for name, text in published(graded).items() if "Quarry" in text] == []
    assert "Thanks to" in (graded / f"reports/{ids(graded)['in-a-paper']}.html").read_text()


def test_a_notebook_that_another_release_masked_less_is_left_out(graded, tmp_path):
    files = {"solution.py": RIGHT, ".env": "PASSWORD=correct-horse-battery\n"}
    (added,) = rk.add(graded, write(tmp_path / "careless", files)).added
    rk.grade(graded)
    cohort = rk.Cohort(graded)
    for result in map(cohort.result, cohort.ids()):
        unmasked = [each.replace(spans=()) for each in result.files]
        cohort.save_result(result.replace(pins=result.pins.replace(grader="0.2.0"), files=unmasked))
    left_out = rk.share(graded, tmp_path / "b.zip", reviewer=B).left_out
    assert [each.split()[0] for each in left_out] == [".env", f"notebooks/{added.id}.ipynb"]

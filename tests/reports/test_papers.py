"""PDFs and Word files are shown with what identifies their author painted out."""

import base64
import io
import json
import random
import re
import shutil
import zipfile

import pytest
from helpers import RIGHT, markers, new_packet, pdf, write
from PIL import Image

import reviewkit as rk
from reviewkit.intake import converting
from reviewkit.reports import highlighting
from reviewkit.reports.views import CandidateViews

KEY = rk.planted_key(random.Random(0))


def docx(body, **parts):
    main = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    maths = "http://schemas.openxmlformats.org/officeDocument/2006/math"
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        text = f'<w:document xmlns:w="{main}" xmlns:m="{maths}"><w:body>{body}</w:body></w:document>'
        for name, content in (parts | {"document": text}).items():
            archive.writestr(f"word/{name}.xml", content)
    return data.getvalue()


def runs(*texts):
    own = (f"<w:r><w:rPr>{'<w:b/>' * (n % 2)}</w:rPr><w:t>{text}</w:t></w:r>" for n, text in enumerate(texts))
    return f"<w:p>{''.join(own)}</w:p>"


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    root = tmp_path_factory.mktemp("papers")
    made = rk.init(root / "spring", new_packet(root / "packet"))
    hidden = min(markers(made.path))
    secrets = ["By Zoë", "Quillfeather, zq@example.org", "and", KEY[:12], f"{KEY[12:]} or {hidden}"]
    files = {
        "solution.py": RIGHT,
        "design.pdf": pdf(["Queues everywhere."], [None], ["A chart by Quillfeather", None]),
        "secrets.pdf": pdf(secrets, rotate=90),
        "twin.pdf": pdf(
            [each.replace("zq@", "ab@").replace("Quill", "qUILL") for each in secrets], rotate=90
        ),
        "other.pdf": pdf([each.replace("By", "Of") for each in secrets], rotate=90),
        "long.pdf": pdf(*[[]] * 40, [KEY]).replace(b"400 300", b"400 003"),
        "noted.docx": docx(runs("Plain."), comments=runs(KEY)),
        "plain.docx": docx(runs("Plain.")),
        "slides.pptx": docx("", notes=runs(hidden)),
        "memo.docx": docx(runs("From Zoë Quill", "feather", ", a &lt;b&gt; memo") + runs(KEY) + "<m:oMath/>"),
    }
    rk.add(made, [rk.Source(str(write(root / "sent", files)), "Zoë Quillfeather")])
    assert rk.grade(made).problems == []
    return made.path


def document(cohort, name):
    views = CandidateViews(rk.Cohort(cohort), rk.standings(cohort)[0])
    return views.document([file.name for file in views.files].index(name)).body


def pictures(body):
    return [base64.b64decode(each) for each in re.findall(r'<img src="data:image/webp;base64,([^"]+)', body)]


def test_names_emails_credentials_and_hidden_values_are_painted_out(cohort, tmp_path):
    copy = shutil.copytree(cohort, tmp_path / "copy", ignore=shutil.ignore_patterns("sealed"))
    for place in (cohort, copy):
        body = document(place, "secrets.pdf")
        assert re.search(r"By \[name\]\s+, \[email\]\s+and\s+\[credential\]\s+or \[hidden\]", body)
        assert "veil" not in body
        assert "is left out" in body  # The file itself, which holds them.
        # Pages that differ only in what is masked are drawn alike.
        assert (
            pictures(body) == pictures(document(place, "twin.pdf")) != pictures(document(place, "other.pdf"))
        )
    assert not re.search("(?i)quill|example.org", "".join(map(repr, rk.read_tree(cohort / "masks").values())))


def test_a_copy_that_cannot_know_what_to_mask_asks_first(cohort, tmp_path):
    skipped = shutil.ignore_patterns("sealed", "*-documents.json")
    copy = shutil.copytree(cohort, tmp_path / "copy", ignore=skipped)
    for name in ("design.pdf", "memo.docx"):
        assert "does not know what to mask" in document(copy, name)


def test_a_shared_copy_knows_what_to_mask_and_lacks_a_pdf_with_a_secret_on_a_late_page(cohort, tmp_path):
    shared = rk.share(cohort, tmp_path / "copy.zip", reviewer="A")
    shutil.unpack_archive(shared.path, tmp_path)
    body = document(tmp_path / "spring", "design.pdf")
    assert "A chart by [name]" in body and "does not know" not in body
    assert any(each.startswith("long.pdf") for each in shared.left_out)


@pytest.mark.parametrize("name", ["long.pdf", "noted.docx", "slides.pptx", "plain.docx"])
def test_no_download_holds_a_secret_in_a_part_that_is_not_shown(cohort, name):
    assert ("download=" in document(cohort, name)) == (name == "plain.docx")


def test_a_word_file_is_read_as_text_and_masked_across_its_runs(cohort):
    body = document(cohort, "memo.docx")
    assert "From [name], a <b> memo [credential]" in " ".join(repr(rk.View(body)).split())
    assert "equations, charts or drawings that are not shown" in body
    assert "download=" not in body


def test_a_long_pdf_is_cut_and_a_slow_one_is_given_up(cohort, monkeypatch):
    assert "the first 40 of 41 pages" in document(cohort, "long.pdf")
    monkeypatch.setattr(converting, "_SECONDS", 0.5)
    assert converting.word_text(docx(runs("word") * 300_000)) is None


def test_a_machine_without_a_sandbox_reads_them_in_a_plain_process(monkeypatch):
    monkeypatch.setattr(converting.sys, "platform", "darwin")
    assert converting.pdf_text(pdf(["On a laptop."])).pages == ["On a laptop."]
    assert converting.pdf_text(b"%PDF-1.4 and no more") is None


@pytest.mark.browser
def test_pictures_wait_for_a_click_and_a_comment_stands_under_its_page(cohort, browser):
    (candidate,) = rk.Cohort(cohort).ids()
    rk.comment(cohort, candidate, "design.pdf", 3, 3, "Which axis is time?", by="A", unit="page")
    rk.report(cohort)
    page = browser.new_page()
    page.goto((cohort / "reports" / f"{candidate}.html").as_uri())
    paper = page.locator("details", has_text="design.pdf").first

    def corners():
        shots = (Image.open(io.BytesIO(each.screenshot())) for each in paper.locator("img:visible").all())
        return [shot.convert("L").getpixel((99, shot.height - 99)) > 200 for shot in shots]

    assert corners() == [True, True]
    page.get_by_label("Show all plots").check()
    assert corners() == [True, False, False]
    assert "Which axis" in paper.locator("[data-page='3'] + .comment").inner_text()
    assert page.get_by_text("design.pdf, page 3").is_visible()


@pytest.mark.browser
def test_large_plots_lie_in_files_of_their_own_which_forget_removes(tmp_path, browser):
    def plot(seed):
        Image.frombytes("L", (600, 600), random.Random(seed).randbytes(360_000)).save(
            data := io.BytesIO(), "png"
        )
        output = {
            "output_type": "display_data",
            "data": {"image/png": base64.b64encode(data.getvalue()).decode()},
        }
        return {"cell_type": "code", "source": "plot()", "outputs": [output]}

    made = rk.init(tmp_path / "spring", new_packet(tmp_path / "packet"))
    files = {"solution.py": RIGHT, "plots.ipynb": json.dumps({"cells": [*map(plot, range(8))]})}
    (added,) = rk.add(made, write(tmp_path / "sent", files)).added
    assert rk.grade(made).problems == []
    report = made.path / "reports" / f"{added.id}.html"
    assert report.stat().st_size < 1_500_000
    page = browser.new_page()
    page.goto(report.as_uri())
    assert page.evaluate("[...document.images].map(each => each.naturalWidth)") == [600] * 8
    assert rk.verify(made).problems == []
    rk.forget(made, added.id, yes=True)
    assert [path.name for path in report.parent.iterdir()] == ["index.html"]


def test_source_is_lexed_once_and_a_paper_is_read_once(tmp_path, monkeypatch):
    def logged(work, word):
        def instead(*args):
            with (tmp_path / "log").open("a") as log:  # Workers are processes of their own.
                log.write(word(*args))
            return work(*args)

        return instead

    monkeypatch.setattr(
        converting, "_in_sandbox", logged(converting._in_sandbox, lambda _, argv: f"{argv[0]} ")
    )
    monkeypatch.setattr(
        highlighting, "_lex", logged(highlighting._lex, lambda _, text: "lex " * ("# own" in text))
    )
    made = rk.init(tmp_path / "spring", new_packet(tmp_path / "packet"))
    files = {"solution.py": f"{RIGHT}# own\n", "design.pdf": pdf(["Read once."])}
    (added,) = rk.add(made, write(tmp_path / "sent", files)).added
    assert rk.grade(made).problems == []
    converting._run_script.cache_clear()
    rk.report(made)
    assert "Read once." in document(made.path, "design.pdf")
    assert sorted((tmp_path / "log").read_text().split()) == ["draw", "lex", "text"]

    before = made.layout.page(added.id).read_text()
    stored = made.layout.derived(added.id)
    stored.write_bytes(stored.read_bytes()[:80] + bytes(40) + stored.read_bytes()[120:])
    assert rk.report(made).problems == []
    assert made.layout.page(added.id).read_text() == before
    rk.forget(made, added.id, yes=True)
    assert not stored.exists()

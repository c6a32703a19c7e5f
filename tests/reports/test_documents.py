"""What a candidate sends is read as a document, and can neither run, fetch nor say who wrote it."""

import base64
import json
import random
import re
import shutil
import struct
import zlib

import pytest
from helpers import FIXED_HIDDEN_INPUT, RIGHT, new_packet, write

import reviewkit as rk
from reviewkit.notebooks import read_cells
from reviewkit.reports.highlighting import highlight
from reviewkit.reports.sanitising import from_markdown
from reviewkit.reports.views import CandidateViews

KEY = rk.planted_key(random.Random(0))


def png(side):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + random.Random(row).randbytes(3 * side) for row in range(side))
    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


def code_cell(source, *outputs):
    return {"cell_type": "code", "source": source, "metadata": {}, "outputs": list(outputs)}


def shown(**data):
    return {
        "output_type": "display_data",
        "data": {kind.replace("_", "/"): each for kind, each in data.items()},
    }


ACTIVE = """
<script>document.title = "ran"</script><style>main {display: none}</style>
<img src="http://127.0.0.1:9/a.png" onerror="document.title = 'ran'">
<iframe src="http://127.0.0.1:9/"></iframe><link rel="stylesheet" href="http://127.0.0.1:9/a.css">
<a href="javascript:document.title='ran'">a link</a><a title="<img src=" href="https://example.org/>">another</a>
<span class="badge advance" id="f0-1" style="background:url(http://127.0.0.1:9/b.png)">Approved</span>
</div></details></section>
"""
PDF = b"%PDF-1.4\n\0" + random.Random(1).randbytes(3_000_000)
NOTEBOOK = {
    "metadata": {},
    "cells": [
        {"cell_type": "markdown", "source": ["# Model\n", "Some **bold** words"]},
        code_cell("plot()", shown(image_png=base64.b64encode(png(300)).decode(), text_plain="<Figure>")),
        code_cell("frame", shown(text_html=f"<table><tr><td>0.879</td></tr></table>{ACTIVE}")),
        code_cell(
            "who()", {"output_type": "stream", "text": f"by\nZoë Quillfeather\nquill@example.org\n{KEY}"}
        ),
        code_cell("fig.show()", shown(text_html="<div id='plot'></div><script>Plotly.newPlot()</script>")),
        code_cell("1/0", {"output_type": "error", "ename": "ZeroDivisionError", "evalue": "\x1b[31mby zero"}),
    ],
}
FILES = {
    "solution.py": RIGHT,
    "README.md": "# Notes\n\nQuillfeather: done\n\n"
    f"| a | b |\n|---|--:|\n| 1 | 2 |\n\n![The plot](docs/a%20b.png)\n{ACTIVE}",
    "docs/method.md": "# The method\n\nIt costs $5 or $10. We fit $x^2$[^1] in [code](../solution.py#L2).\n\n"
    "See [the notes](/README.md), [above](#the-method) and [nothing](gone.md).\n\n$$\\frac{a}{b}$$\n\n"
    "```math\n\\text{<script>alert(1)</script>}\n```\n\n[^1]: By least squares.\n",
    "report.html": f"<style>{'p {} ' * 60_000}</style><h1>Findings</h1><p>By Zo&euml; <b>Quill</b>feather, "
    "<a href='https://example.org/quillfeather'>see my site</a></p><script>1</script><iframe></iframe>",
    "docs/a b.png": png(8),
    "docs/drawing.svg": "<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'>"
    "<script>parent.document.title = 'ran'</script><text>Zoë Quillfeather</text></svg>",
    "model.ipynb": json.dumps(NOTEBOOK),
    "report_files/libs/theme/README.md": "# Somebody else's theme\n",
    "broken.ipynb": '{"cells": [{"source": 3}]}',
    "predictions.csv": "\ufeffid;note\r\n" + "".join(f'{n};"a, b, <c>"\r\n' for n in range(150)),
    "paper.pdf": PDF,
    "keyed.pdf": b"%PDF-1.4\n\0 " + KEY.encode(),
    "copied.pdf": b"%PDF-1.4\n\0 " + FIXED_HIDDEN_INPUT.encode(),
    "memo.docx": b"PK\x03\x04\0word",
}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    root = tmp_path_factory.mktemp("documents")
    made = rk.init(root / "spring", new_packet(root / "packet"))
    rk.add(made, [rk.Source(str(write(root / "sent", FILES)), "Zoë Quillfeather")])
    assert rk.grade(made).problems == []
    return made.path


def document(cohort, name):
    views = CandidateViews(rk.Cohort(cohort), rk.standings(cohort)[0])
    return views.document([file.name for file in views.files].index(name))


def test_markdown_is_rendered_with_its_pictures_behind_a_click(cohort):
    body = document(cohort, "README.md").body
    assert ">Notes</h1>" in body
    assert '<td style="text-align:right">2</td>' in body
    assert re.search(r"\[name\].?: done", body)
    assert re.search(
        r'<details class="veil picture"><summary>[^/]*The plot[^/]*cannot be masked.*?<img src="data:', body
    )
    assert body.count("<img") == 1


def test_a_notebook_shows_its_outputs_masked_even_after_a_large_plot(cohort, tmp_path):
    copy = shutil.copytree(cohort, tmp_path / "copy", ignore=shutil.ignore_patterns("sealed"))
    view = document(copy, "model.ipynb")
    assert all(part in view.body for part in ("<strong>bold</strong>", "<td>0.879</td>", "data:image/png"))
    assert "[name] [email] [credential]" in " ".join(repr(view).split())
    assert "ZeroDivisionError: by zero" in repr(view)
    assert repr(view).count("[an output that needs a script]") == 1
    assert document(copy, "broken.ipynb") is None
    assert document(copy, "solution.py") is None


def test_a_csv_file_is_a_table_as_a_spreadsheet_saved_it(cohort):
    body = document(cohort, "predictions.csv").body
    assert "<th>id</th><th>note</th>" in body
    assert "<td>99</td><td>a, b, &lt;c&gt;</td>" in body
    assert "The first 100 of 150 rows." in body


@pytest.mark.parametrize("name", ["keyed.pdf", "copied.pdf"])
def test_a_file_that_plainly_holds_a_secret_is_not_embedded(cohort, name):
    view = document(cohort, name)
    assert "is left out" in repr(view)
    assert "data:" not in view.body


def test_markdown_has_maths_footnotes_and_links_between_files(cohort):
    body = document(cohort, "docs/method.md").body
    assert re.search(r"<math[^>]*>.*<msup><mi>x</mi><mn>2</mn></msup>", body)
    assert body.count('<math display="block">') == 2
    assert "It costs $5 or $10." in body
    assert "<script" not in body
    (page,) = (cohort / "reports").glob("c-*.html")
    targets = re.findall(r'href="#([\w-]+)"', body)
    assert len(targets) == 5  # Two files, a heading, a footnote and the way back from it.
    assert [page.read_text().count(f'id="{each}"') for each in targets] == [1] * 5


def test_a_web_page_is_shown_sanitised_and_masked_as_it_reads(cohort):
    view = document(cohort, "report.html")
    assert "Findings By [name], see my site" in " ".join(repr(view).split())
    assert not re.search("(?i)feather|<script|<iframe|<style", view.body)


def test_front_matter_is_no_heading_and_a_fence_is_coloured_by_its_language():
    made = from_markdown("---\ntitle: Fit\n---\n```{r}\n# if not\n```\n\n```py\nimport a\n```\n")
    assert "<h2" not in made
    assert re.findall(r'class="(?:nt|c1|kn)">([^<]*)', made) == ["title", "# if not", "import"]


def test_what_a_tool_generated_is_no_part_of_the_deliverable(cohort):
    views = CandidateViews(rk.Cohort(cohort), rk.standings(cohort)[0])
    assert "theme" not in views.deliverable().body
    assert "theme" in re.findall("<summary><b>(.*?)</b>", views.source().body)[-1]


def test_a_small_file_cannot_make_a_huge_page():
    text = f"[a]: https://example.org/{'a' * 50_000}\n\n{'[a] ' * 5000}"
    assert len(from_markdown(text)) < 2 * len(text)


def test_text_in_a_drawing_is_masked(cohort):
    (encoded,) = re.findall(r'base64,([^"]+)', document(cohort, "docs/drawing.svg").body)
    assert "<text>[name]</text>" in base64.b64decode(encoded).decode()


@pytest.mark.browser
def test_documents_run_nothing_and_load_nothing_even_without_the_pages_policy(cohort, tmp_path, browser):
    (report,) = (cohort / "reports").glob("c-*.html")
    text = report.read_text()
    assert "Quillfeather" not in text
    bare = tmp_path / "bare.html"  # A widget shows the same markup, and has no such policy.
    bare.write_text(re.sub(r"<meta http-equiv[^>]*>", "", text))
    page, requests = browser.new_page(viewport={"width": 375, "height": 700}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(bare.as_uri())
    assert page.locator("img:visible, a[download]:visible").count() == 0
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("[...document.images].map(each => each.naturalWidth)") == [8, 300, 9]
    assert (
        page.locator("main script, main style, iframe, main link, .document :is(.badge, #f0-1)").count() == 0
    )
    assert page.locator("#deliverable .document :text('Approved')").count() == 2
    assert page.locator("a[href^=javascript]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert (page.title(), requests) == (report.stem, [bare.as_uri()])

    page.goto(report.as_uri())
    page.get_by_label("Show all plots").check()
    assert page.locator("img:visible").count() == 3
    page.locator("#deliverable summary b", has_text="paper.pdf").click()
    page.get_by_text("Open the PDF “paper.pdf”").click()
    with page.expect_download() as download:
        page.get_by_text("Download paper.pdf").click()
    assert download.value.path().read_bytes() == PDF


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("a.go", "package main"),
        ("b/A.RS", "fn main() {}"),
        ("a.h", "typedef int a;"),
        ("fit.R", "function(x) x"),
        ("Dockerfile", "FROM a"),
    ],
)
def test_any_language_is_highlighted(name, line):
    assert highlight(line, name)[0].startswith('<span class="k')


def test_a_file_of_no_known_language_is_plain_text():
    assert highlight("if <a>\n\n", "notes.unknown") == ["if &lt;a&gt;", ""]


def test_a_notebook_of_nbformat_3_is_read_too():
    cell = {"cell_type": "code", "input": ["1 + 1"], "outputs": [{"output_type": "pyout", "text": ["2"]}]}
    old = {"nbformat": 3, "nbformat_minor": 0, "metadata": {}, "worksheets": [{"cells": [cell]}]}
    assert read_cells("a.ipynb", json.dumps(old).encode()).text == "# %% [code]\n1 + 1\n\n# %% [output]\n2\n"

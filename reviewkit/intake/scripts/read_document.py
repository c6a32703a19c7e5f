"""Reads the PDF or Word file `document`, in a process that knows no name and no hidden value.

`text` writes text.json. `draw` paints over the characters that painted.json lists, and writes a picture of
each page. `word` writes word.json.
"""

import contextlib
import json
import math
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MOST_PAGES, MOST_SEARCHED_PAGES = 40, 500
MOST_CHARACTERS = 50_000
WIDTH, TALLEST = 1200, 3600
INK = (60, 66, 78)


def pages(pdf: Any) -> Iterator[Any]:
    """Notes and filled-in fields are made part of the page, so that no text is drawn that was not read."""
    import pypdfium2.raw as raw

    for index in range(min(len(pdf), MOST_PAGES)):
        if raw.FPDFPage_GetAnnotCount(page := pdf[index]):
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
            page.close()
            page = pdf[index]
        yield page
        page.close()


def upright_text(page: Any) -> Any:
    """PDFium can give the lines of sideways text last first, so the page is turned while it is read."""
    import pypdfium2.raw as raw

    found, shown_at = page.get_textpage(), page.get_rotation()
    angles = [raw.FPDFText_GetCharAngle(found.raw, index) for index in range(min(found.count_chars(), 500))]
    upright = statistics.mode([-round(math.degrees(angle) / 90) % 4 * 90 for angle in angles] or [shown_at])
    if upright != shown_at:
        page.set_rotation(upright)
        found = page.get_textpage()
        page.set_rotation(shown_at)
    return found


def text_of(page: Any) -> str:
    """One character for each of PDFium's. Empty if the fonts do not say which letters they draw."""
    import pypdfium2.raw as raw

    found = upright_text(page)
    if (count := found.count_chars()) > MOST_CHARACTERS:
        return ""
    codes = [raw.FPDFText_GetUnicode(found.raw, index) for index in range(count)]
    text = "".join("\ufffd" if 0xD800 <= code < 0xE000 or code > 0x10FFFF else chr(code) for code in codes)
    unknown = sum(raw.FPDFText_HasUnicodeMapError(found.raw, index) == 1 for index in range(count))
    return text if unknown < count / 2 and any(map(str.isalnum, text)) else ""


def text_of_the_rest(pdf: Any) -> str:
    """Pages that are not shown go with the file all the same, so they are searched too."""
    texts = []
    for index in range(MOST_PAGES, min(len(pdf), MOST_SEARCHED_PAGES)):
        with contextlib.closing(pdf[index]) as page:
            texts.append(page.get_textpage().get_text_range())
    return "\n".join(texts)


def draw(page: Any, spans: list[list[int]], name: str) -> None:
    from PIL import ImageDraw

    width, height = page.get_size()
    bitmap = page.render(min(WIDTH / width, TALLEST / height), draw_annots=False, may_draw_forms=False)
    picture, place, found = bitmap.to_pil(), bitmap.get_posconv(page).to_bitmap, upright_text(page)
    brush = ImageDraw.Draw(picture)
    for index in {index for start, end in spans for index in range(start, end)}:
        for loose in (True, False):  # The first is the whole line's height, and a flourish can leave it.
            left, bottom, right, top = found.get_charbox(index, loose=loose)
            xs, ys = zip(place(left, bottom), place(right, top), strict=True)
            if right > left and top > bottom:
                brush.rectangle((min(xs) - 2, min(ys) - 1, max(xs) + 2, max(ys) + 1), INK)
    picture.save(name, quality=75, method=0)


def draw_all(pdf: Any, painted: list[list[list[int]]]) -> None:
    """A page that has pictures is drawn without them too, since they cannot be masked."""
    import pypdfium2.raw as raw

    for number, (page, spans) in enumerate(zip(pages(pdf), painted, strict=True), start=1):
        draw(page, spans, f"{number}.webp")
        if pictures := list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE], max_depth=64)):
            for picture in pictures:
                raw.FPDFPageObj_SetIsActive(picture, False)
            draw(page, spans, f"{number}-bare.webp")


def word() -> dict[str, object]:
    import mammoth

    with Path("document").open("rb") as file:
        # The file may neither name another on this machine nor choose its own HTML.
        made = mammoth.convert_to_html(
            file,
            style_map="p[style-name='Title'] => h1:fresh",
            external_file_access=False,
            include_embedded_style_map=False,
        )
    lost = any(word in each.message for each in made.messages for word in ("oMath", "blip", "OLEObject"))
    return {"html": made.value, "lost_parts": lost}


def main(task: str, memory_mb: str) -> None:
    with contextlib.suppress(ImportError, ValueError, OSError):  # For a machine without a sandbox.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (int(memory_mb) << 20,) * 2)
    if task == "word":
        Path("word.json").write_text(json.dumps(word()))
        return
    import pypdfium2

    pdf = pypdfium2.PdfDocument("document")
    pdf.init_forms()  # Some programs leave it to the reader to draw what was typed into a field.
    if task == "text":
        read = {"pages": [*map(text_of, pages(pdf))], "rest": text_of_the_rest(pdf), "count": len(pdf)}
        Path("text.json").write_text(json.dumps(read))
    else:
        draw_all(pdf, json.loads(Path("painted.json").read_text()))


if __name__ == "__main__":
    main(*sys.argv[1:])

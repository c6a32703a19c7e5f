import csv
import io
import tracemalloc
import unicodedata

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from reviewkit import InputError, read_roster

quick = settings(
    derandomize=True,
    max_examples=60,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
PLAIN = "name,email,submission\nTést One,one@example.org,one.zip\nTest Two,,in/two\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "one.zip").touch()
    (tmp_path / "in/two").mkdir(parents=True)

    def read(content, columns=None, **options):
        path = tmp_path / "roster"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_roster(path, columns, **options)

    return read


def names(roster):
    return [source.name for source in roster.sources]


def saved(workbook):
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        PLAIN.encode("utf-16-le"),
        ("\ufeff" + PLAIN).encode("utf-16-be"),
        PLAIN.encode("cp1252"),
        unicodedata.normalize("NFD", PLAIN),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", ", "),
        "sep=;\n" + PLAIN.replace(",", ";"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\r\n,,\r\n\r\n"),
        PLAIN.replace("in/two", "in\\two").replace(",,", ",N/A,"),
        PLAIN.replace("one@example.org", "One <ONE@example.org>"),
        PLAIN.replace("name,email,submission", "Full-Name,E-mail Address (work),REPOSITORY_URL"),
        "Candidates, spring\n\n" + PLAIN,
        PLAIN + PLAIN,
        "First Name,Last Name,Email,Path\nTést,One,one@example.org,one.zip\nTest,Two,,in/two",
        "Name,Surname,Email,Path\nTést,One,one@example.org,one.zip\nTest,Two,,in/two",
        "identifier,name,email,path,url\nx,Tést One,one@example.org,one.zip,\nTest Two,,,,in/two",
    ],
)
def test_every_usual_form_reads_alike(read, tmp_path, content):
    roster = read(content)
    assert not roster.problems
    assert [(each.name, each.email, each.location) for each in roster.sources] == [
        ("Tést One", "one@example.org", str(tmp_path / "one.zip")),
        ("Test Two", "", str(tmp_path / "in/two")),
    ]


def test_a_workbook_with_a_title_links_and_numbers(read):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on another sheet"])
    sheet = workbook.create_sheet()
    for row in (["Spring"], [], ["Name", "Repo", "Commit"], ["Test One", "click", 1234567], ["Test Two"]):
        sheet.append(row)
    sheet["B4"].hyperlink = "https://example.org/one/task"
    sheet.merge_cells("A1:C1")
    roster = read(saved(workbook))
    assert [(each.location, each.commit) for each in roster.sources] == [
        ("https://example.org/one/task", "1234567")
    ]
    assert "row 5" in str(roster.problems[0])
    workbook.copy_worksheet(sheet)
    with pytest.raises(InputError, match="more than one sheet"):
        read(saved(workbook))


def test_an_assumed_encoding_is_named_and_can_be_corrected(read):
    text = "name,path\nТест Один,one.zip\n"  # noqa: RUF001
    assert read(text).notices == read(text.encode("utf-16")).notices == ()
    (notice,) = read(text.encode("cp1251")).notices
    assert "windows-1251" in notice and "--encoding" in notice
    roster = read(text.encode("cp1251"), encoding="windows-1251")
    assert (names(roster), roster.notices) == (names(read(text)), ())
    with pytest.raises(InputError, match="--encoding"):
        read("Имя,path\nx,one.zip".encode("cp1251"), {"name": "Фамилия"})
    for encoding, cause in {
        "utf-8": "is not in utf-8",
        "hex": "not an encoding",
        "x": "not an encoding",
    }.items():
        with pytest.raises(InputError, match=cause):
            read(text.encode("cp1251"), encoding=encoding)


@pytest.mark.parametrize(
    ("people", "encoding"),
    [
        (["Иван Петров"], "cp1251"),
        (["José Núñez", "Søren Åberg"], "cp1252"),
        (["Łukasz Żółć", "Jiří Dvořák"], "cp1250"),
        (["山田太郎"], "cp932"),
    ],
)
def test_a_roster_is_read_in_its_languages_code_page(read, people, encoding):
    text = "name,submission\n" + "".join(f"{name},one.zip\n" for name in people)
    assert names(read(text.encode(encoding))) == people


def test_far_formatting_in_a_workbook_takes_no_memory(read):
    workbook = openpyxl.Workbook()
    for row in (["Name", "Path"], ["Test One", "one.zip", "a note without a header"]):
        workbook.active.append(row)
    for cell in ("Z50000", "XFD2"):
        workbook.active[cell].number_format = "0.00"
    workbook.active.merged_cells.add("H1:Y50000")
    content = saved(workbook)
    tracemalloc.start()
    roster = read(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert names(roster) == ["Test One"] and peak < 50 << 20


def test_a_mapping_overrides_the_usual_headers(read):
    content = "Name,Who,URL,Upload\nTask,Test One,https://example.org/blog,one.zip\n"
    (source,) = read(content, {"name": "who", "source": "Upload"}).sources
    assert source.name == "Test One" and source.location.endswith("one.zip")
    with pytest.raises(InputError, match="no column 'Whom'"):
        read(content, {"name": "Whom"})
    with pytest.raises(InputError, match="Did you mean 'source'"):
        read(content, {"sorce": "Upload"})


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (",,one.zip", "name is empty"),
        ("Test Three,,", "URL is empty"),
        ("Test Three,,absent.zip", "nothing exists at 'absent.zip'"),
        ("Test Three,three,one.zip", "email"),
        ("Three, Test,,one.zip", "more cells"),
        ('"Test Three,,one.zip\nTest Four,,one.zip', "never closed"),
    ],
)
def test_a_bad_row_is_named_and_the_rest_are_kept(read, row, cause):
    roster = read(PLAIN + row)
    assert names(roster) == ["Tést One", "Test Two"]
    (problem,) = roster.problems
    assert "row 4" in problem.cause and cause in problem.cause


def test_two_locations_in_a_row_are_not_guessed_between(read):
    assert "two columns" in read("name,path,url\nTest One,one.zip,in/two").problems[0].cause


@pytest.mark.parametrize(("email", "people"), [("b@example.org", 2), ("A@example.org", 0), ("", 0)])
def test_namesakes_need_different_emails(read, email, people):
    roster = read(f"name,email,path\nTest One,a@example.org,one.zip\nTest One,{email},in/two")
    assert (len(roster.sources), len(roster.problems)) == (people, 2 - people)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("name,path\n", "lists nobody"),
        ("Title\nname;email\n", "row 2: the header has no column for the submission"),
        (b"PK\x03\x04 and no more", "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0", "old or encrypted"),
    ],
)
def test_an_unusable_file_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


@quick
@given(
    people=st.lists(
        st.from_regex(r"[a-zé'\",;|]{1,6}( [a-zß]{1,6})?", fullmatch=True), min_size=1, max_size=4
    ),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    above=st.sampled_from([[], [["A title"], []]]),
)
def test_what_a_spreadsheet_writes_is_read_back(read, people, delimiter, encoding, newline, above):
    rows = [[name, f"{index}@example.org", "one.zip"] for index, name in enumerate(people)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline)
    writer.writerows([*above, ["Name", "Email", "Path"], *rows])
    assert names(read(text.getvalue().encode(encoding))) == people


@quick
@given(
    st.sampled_from([b"", b"name,path\n", b"name,path\nTest One,"]), st.binary() | st.text().map(str.encode)
)
def test_any_bytes_give_a_roster_or_a_cause(read, start, rest):
    try:
        roster = read(start + rest)
    except InputError:
        return
    assert roster.sources or roster.problems

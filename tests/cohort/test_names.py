"""Which words are taken for a name."""

import shutil
import unicodedata

import pytest
from helpers import MANIFEST, RIGHT, new_cohort, new_packet, write

import reviewkit as rk
from reviewkit.cohort.candidates import Person
from reviewkit.cohort.cohort import shown_files
from reviewkit.cohort.masking import Masker
from reviewkit.cohort.names import Vocabulary


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    manifest = MANIFEST.replace('name = "shout"', 'name = "merge-intervals"')
    prompt = {"prompt.md": "Write mergeRanges, for bookings."}
    vocabulary = Vocabulary(rk.Packet(new_packet(tmp_path_factory.mktemp("packet"), manifest, **prompt)))

    def masked(name, text, own=True):
        masker = Masker(rk.Seal(), {"theirs": Person(name=name)}, vocabulary)
        return masker.redactor("theirs" if own else "another's").redact(text)

    return masked


CODE = "# Merge the Intervals and Ranges of a Booking\nintervals = merge = ranges"


@pytest.mark.parametrize(
    "folder",
    [
        "tess-sample-merge-intervals",
        "merge-intervals-tess-sample",
        "Tess Sample - Merge Intervals",
        "tess_sample_booking_ranges",
        "booking-ranges-tess-sample",
        "takehome-tess-sample-interval",
    ],
)
def test_a_folders_name_masks_the_person_and_not_the_task(masked, folder):
    assert masked(folder, f"{CODE} # Tess Sample, /home/tess") == f"{CODE} # [name], /home/[name]"


def test_a_third_word_of_a_folders_name_is_masked_only_as_a_name_is_written(masked):
    assert masked("tess-sample-overlap", "overlap = 1 # Overlap") == "overlap = 1 # [name]"


def test_a_first_name_that_is_also_a_word_of_the_packet_is_kept_as_a_name(masked):
    assert masked("mark-sample-merge-intervals", "pass_mark # Mark") == "pass_mark # [name]"


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("Anne-Test O'Sample", "anne-test o'sample"),
        ("Tess Sample", "SAMPLE, Tess"),
        ("Tess Sample", "TessSample"),
        ("Zoë Sample", unicodedata.normalize("NFD", "Zoë Sample")),
        ("Zoë Sample", "zoe.sample"),
        ("試験太郎", "試験太郎"),
    ],
)
def test_a_whole_name_is_masked_in_anyones_files_however_it_is_joined(masked, name, written):
    assert masked(name, f"by {written}.", own=False) == "by [name]."


def test_a_whole_name_is_not_found_inside_other_words(masked):
    assert masked("An Ton", "canton, an tonic, an(ton)", own=False) == "canton, an tonic, an(ton)"


def test_a_copy_masks_names_before_grading(graded, tmp_path):
    folder = write(tmp_path / "a", {"solution.py": f"# Sample wrote this\n{RIGHT}"})
    (added,) = rk.add(graded, [rk.Source(str(folder), "Tess Sample")]).added
    shutil.rmtree(graded / "sealed")
    copy = rk.Cohort(graded)
    assert shown_files(copy, copy.candidate(added.id))[0].text.startswith("# [name] wrote")
    assert copy.redactor("panel", copy.candidate(added.id)).redact("Hello from Sample") == "Hello from [name]"


@pytest.mark.parametrize(
    "path",
    [
        'File "/home/{}/work/a.py", line 1',
        "/Users/{}/Library/a.py",
        r"C:\Users\{}\Desktop",
        r'"c:\\Users\\{}\\a.py"',
        "file:///C:/Users/{}/a",
        "/mnt/c/Users/{}/a",
        "/c/Users/{}",
        "/tmp/pytest-of-{}/pytest-0",
        "~/.claude/projects/-Users-{}-work",
    ],
)
def test_the_owner_of_a_home_folder_is_masked(masked, path):
    assert masked("Tess Sample", path.format("qx7fox")) == path.format("[name]")


@pytest.mark.parametrize("text", ["GET /api/Users/me", "https://example.org/home/about", "/home/node/app"])
def test_a_route_is_no_home_folder(masked, text):
    assert masked("Tess Sample", text) == text


def test_a_name_is_masked_though_its_roster_was_read_in_the_wrong_code_page(masked):
    garbled = "Иван Петров".encode("cp1251").decode("cp1252")
    assert masked(garbled, "Автор: Иван Петров", own=False) == "Автор: [name]"


def test_someone_who_is_added_later_is_masked_in_all_of_a_result_and_in_a_leads_reason(tmp_path):
    code = "raise SystemExit('Ask Tess Sample')"
    manifest = MANIFEST.replace('language = "python"', 'language = "python"\ndependencies = "submission"')
    cohort = new_cohort(
        tmp_path, {"first": {"solution.py": code}}, packet=new_packet(tmp_path / "p", manifest)
    )
    rk.grade(cohort)
    (first,) = rk.Cohort(cohort).ids()
    rk.choose(cohort, first, by="Lead", reason="As for Tess Sample.", count_failure=True)
    assert "Tess Sample" in rk.standing(cohort, first).result.question.log
    rk.add(cohort, [rk.Source(str(write(tmp_path / "b", {"solution.py": RIGHT})), "Tess Sample")])
    rk.report(cohort)
    for name in (f"results/{first}.json", f"reports/{first}.html", f"submissions/{first}/candidate.json"):
        assert "Tess Sample" not in (cohort / name).read_text()
    assert rk.standing(cohort, first).score == 0

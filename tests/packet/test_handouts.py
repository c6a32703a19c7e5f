"""The hand-out says what will happen to the work, by the packet as it is now."""

import pytest
from helpers import cli, write

import reviewkit as rk

RUNS = '[runtime]\nlanguage = "python"\ndependencies = "submission"\n'


def note(path):
    return rk.Packet(path).handout("3.12")["GRADING.md"].decode()


@pytest.mark.parametrize("stored", [None, "People read your work. Nothing is installed, and nothing is run."])
def test_a_document_packet_that_starts_to_run_code_says_so(tmp_path, stored):
    cli("packet", "new", tmp_path, "--manual")
    write(tmp_path, {"workspace/GRADING.md": stored} if stored else {})
    assert "nothing is run" in note(tmp_path)
    write(tmp_path, {"packet.toml": (tmp_path / "packet.toml").read_text() + RUNS})
    assert "Nothing is installed" not in note(tmp_path) and "requirements.txt" in note(tmp_path)


def test_a_labels_packet_does_not_promise_that_nothing_is_run(tmp_path):
    write(tmp_path, {"labels.csv": "id,label\na,0\nb,1\n"})
    cli("packet", "new", tmp_path / "p", "--labels", tmp_path / "labels.csv", "--metric", "accuracy")
    assert "Any code of yours that we run has no network, on python 3.12" in note(tmp_path / "p")


@pytest.mark.parametrize(("dockerfile", "said"), [("true", "is built once"), ("false", "is not built")])
def test_candidates_are_told_how_work_starts_though_the_packet_has_no_note(tmp_path, dockerfile, said):
    top = 'format = 3\nname = "a"\npass_mark = 1\nentry.start = "any"\ncheck = [{ id = "a", points = 1 }]\n'
    write(tmp_path, {"packet.toml": f"{top}{RUNS}dockerfile = {dockerfile}\n", "prompt.md": "Serve.\n"})
    assert said in note(tmp_path) and "a Procfile" in note(tmp_path)

import functools
import gzip
import http.server
import io
import os
import re
import shutil
import socket
import stat
import subprocess
import tarfile
import tempfile
import threading
import unicodedata
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reviewkit import InputError, IntakeLimits, Source, digest_tree, read_tree, unpack
from reviewkit.pins import find_program

quick = settings(derandomize=True, max_examples=40, deadline=None)
WORK = {"solution.py": b"print(1)\r\n", "docs/résumé.md": b"notes"}

# In the trees that these helpers pack, bytes are a file and a str is a link's target.


def git(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = [find_program("git"), "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).strip()


def as_folder(parent, tree):
    root = parent / "sent"
    root.mkdir(exist_ok=True)
    for name, content in tree.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            (root / name).symlink_to(content)
        else:
            (root / name).write_bytes(content)
    return root


def as_zip(parent, tree):
    with zipfile.ZipFile(parent / "sent.zip", "w") as archive:
        for name, content in tree.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (stat.S_IFLNK if isinstance(content, str) else stat.S_IFREG) << 16
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return parent / "sent.zip"


def as_tar(parent, tree, compression="gz", link=tarfile.SYMTYPE):
    path = parent / f"sent.tar.{compression}".rstrip(".")
    with tarfile.open(path, f"w:{compression}") as archive:
        for name, content in tree.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname = link, content
                archive.addfile(info)
            else:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return path


def as_repository(parent, tree):
    root = as_folder(parent, tree)
    git(root, "init", "-q", "-b", "work", "--template=")
    git(root, "add", "-f", ".")
    git(root, "commit", "-qm", "Work")
    return root


def as_bundle(parent, tree):
    git(as_repository(parent, tree), "bundle", "create", "-q", "../sent.bundle", "work")
    return parent / "sent.bundle"


def take(location, entry=("solution.py",), **limits):
    return unpack(Source.at(location), IntakeLimits(**limits), entry)


def refusal(location, **options):
    with pytest.raises(InputError) as caught:
        take(location, **options)
    return str(caught.value)


@pytest.fixture(params=[as_folder, as_zip, as_tar, as_bundle])
def pack(request, tmp_path):
    return functools.partial(request.param, tmp_path)


@pytest.mark.parametrize(
    ("location", "name", "commit"),
    [
        ("in/Test One.TAR.GZ", "Test One", None),
        ("in/te\u0301st.one.zip", "tést.one", None),
        ("in/one@example.org.zip", "one@example.org", None),
        ("one.bundle#work", "one", "work"),
        ("https://example.org/one/task.git/", "one-task", None),
        ("https://user:word@example.org/two/task@abc123", "two-task", "abc123"),
        ("https://example.org/@one/task#fix/it", "@one-task", "fix/it"),
        ("git@example.org:one/task.git@v1", "one-task", "v1"),
        ("https://github.com/one/task/tree/work", "one-task", "work"),
    ],
)
def test_names_and_commits(location, name, commit):
    source = Source.at(location)
    assert (source.name, source.commit) == (name, commit)


@pytest.mark.parametrize(
    ("link", "name", "commit"),
    [
        ("https://github.com/one/task?tab=readme-ov-file", "one-task", None),
        ("https://github.com/one/task?tab=readme-ov-file#how-to-run", "one-task", None),
        ("https://github.com/one/task#readme", "one-task", None),
        ("https://github.com/one/task#abc123", "one-task", "abc123"),
        (" <https://www.GitHub.com/one/task> ", "one-task", None),
        ("www.github.com/one/task/actions/runs/1", "one-task", None),
        ("https://github.com/one/task/pull/7/files#diff-1", "one-task-pr7", "refs/pull/7/head"),
        ("https://github.com/one/task/tree/main/my%20work/", "one-task", "main/my work"),
        ("https://github.com/one/task/tree/main/@scope/a?x=1", "one-task", "main/@scope/a"),
        ("https://github.com/one/task/blob/fix/it/a.py?plain=1#L3", "one-task", "fix/it/a.py"),
        ("https://github.com/one/task/releases/tag/v1", "one-task", "v1"),
        ("https://github.com/one/task/archive/refs/heads/main.zip", "one-task", "main"),
        ("https://bitbucket.org/one/task/src/main/", "one-task", "main"),
        ("https://codeberg.org/one/task/src/branch/main/a", "one-task", "main/a"),
        ("https://gitlab.com/one/task/-/tree/main?ref_type=heads", "one-task", "main"),
        ("https://example.org/one/task/-/merge_requests/2", "one-task-pr2", "refs/merge-requests/2/head"),
        ("https://example.org/one/task/blob/main/a.py", "one-task", "main/a.py"),
        ("https://github.com/one/task/compare/main...fix/it?expand=1", "one-task", "fix/it"),
        ("https://github.com/one/task/compare/v1.0..v1.1.diff", "one-task", "v1.1"),
        ("https://github.com/one/task/compare/work", "one-task", "work"),
        ("https://github.com/team/task/compare/main...one:work", "one-task", "work"),
        ("https://github.com/team/start/compare/main...one:task:fix/it", "one-task", "fix/it"),
        ("https://codeberg.org/team/start/compare/main...one/task:work", "one-task", "work"),
        ("https://example.org/one/task/compare/main...work", "one-task", "work"),
        ("https://github.com/one/task/pull/new/7-fix", "one-task", "7-fix"),
        ("https://github.com/one/task/pull/7/commits/abc123", "one-task-pr7", "abc123"),
        ("https://github.com/one/task/pull/7/commits", "one-task-pr7", "refs/pull/7/head"),
        ("https://github.com/one/task/commits/dead/end", "one-task", "dead/end"),
        ("https://github.com/one/task/zipball/work", "one-task", "work"),
        ("https://github.com/one/task/releases/latest", "one-task", "releases/latest"),
        ("https://gitlab.com/one/task/-/releases/v1", "one-task", "v1"),
        ("https://gitlab.com/one/task/-/compare/main...work?from_project_id=1", "one-task", "work"),
        ("https://gitlab.com/one/task/-/compare?from=main&to=work", "one-task", "work"),
        ("https://gitlab.com/one/task/-/archive/fix/it/task-fix-it.zip", "one-task", "fix/it"),
        (
            "https://gitlab.com/one/task/-/merge_requests/new?merge_request%5Bsource_branch%5D=fix%2Fit",
            "one-task",
            "fix/it",
        ),
        ("https://bitbucket.org/one/task/branches/compare/work%0Dmain#diff", "one-task", "work"),
        ("https://bitbucket.org/one/task/pull-requests/new?source=work&t=1", "one-task", "work"),
    ],
)
def test_pasted_links(link, name, commit):
    source = Source.at(link)
    assert re.fullmatch(r"https://[a-z]+\.(com|org)/one/task", source.location)
    assert (source.name, source.commit) == (name, commit)


@pytest.mark.parametrize(
    ("address", "page", "commit"),
    [
        ("https://dev.azure.com/one/hiring/_git/task", "", None),
        ("https://one@dev.azure.com/one/_git/task", "?path=/a&version=GBfix/it&_a=contents", "fix/it/a"),
        ("https://one.visualstudio.com/hiring/_git/task", "/commit/abc123", "abc123"),
        ("https://dev.azure.com/one/_git/task", "/branchCompare?baseVersion=GBmain&targetVersion=GBb", "b"),
        ("https://dev.azure.com/one/_git/task", "/pullrequestcreate?sourceRef=b&targetRef=main", "b"),
        ("git@ssh.dev.azure.com:v3/one/hiring/task", "", None),
    ],
)
def test_azure_links_are_named_after_their_owner(address, page, commit):
    assert Source.at(address + page) == Source(address, "one-task", commit=commit)


def test_a_folder_keeps_its_whole_name(tmp_path, monkeypatch):
    (tmp_path / "test.one#2").mkdir()
    monkeypatch.chdir(tmp_path / "test.one#2")
    assert Source.at(".").name == Source.at(Path.cwd()).name == "test.one#2"


def test_wrappers_litter_and_installed_packages_do_not_count(pack):
    extras = [".DS_Store", "._solution.py", "__pycache__/a.pyc", "any/pyvenv.cfg", "any/bin/activate"]
    extras += [f"node_modules/a/b/c/{number}.js" for number in range(9)]
    tree = (
        WORK | dict.fromkeys(extras, b"x") | {"any/bin/python": "/usr/bin/python3", "any/big": bytes(2**21)}
    )
    wrapped = {unicodedata.normalize("NFD", f"outer/inner/{name}"): tree[name] for name in tree}
    unpacked = take(pack(wrapped | {"__MACOSX/outer/a": b""}), megabytes=1, files=2, depth=2)
    assert unpacked.files == WORK
    assert unpacked.notes == ("A node_modules folder was left out.", "A virtual environment was left out.")


def test_work_inside_an_environment_is_kept(tmp_path):
    assert take(as_zip(tmp_path, WORK | {"pyvenv.cfg": b"", "bin/activate": b""})).files == WORK


@pytest.mark.parametrize("wrapper", ["", "sent/", "trace/", "trace/sent/"])
@pytest.mark.parametrize("name", ["trace/calls.jsonl", "trace/misnamed.jsonl"])
def test_a_folder_that_an_entry_needs_is_kept(tmp_path, wrapper, name):
    assert list(take(as_zip(tmp_path, {wrapper + name: b""}), ["trace/calls.jsonl"]).files) == [name]


@pytest.mark.parametrize("compression", ["", "bz2", "xz"])
def test_other_tars_even_misnamed(tmp_path, compression):
    assert take(as_tar(tmp_path, WORK, compression).rename(tmp_path / "sent.zip")).files == WORK


def test_zip_names_from_windows_and_macos(tmp_path):
    path = as_zip(tmp_path, {"sent\\": b"", "sent\\solution.py": b"", "sent\\docs\\XXX": b""})
    path.write_bytes(path.read_bytes().replace(b"XXX", "e\u0301".encode()))
    assert list(take(path).files) == ["docs/é", "solution.py"]


def test_a_lone_file(tmp_path):
    root = as_folder(tmp_path, {"solution.py": b"1", "Test One.py": b"1", "letter.pdf": b"1"})
    assert take(root / "solution.py", ["src/solution.py"]).files == {"src/solution.py": b"1"}
    renamed = take(root / "Test One.py")
    assert renamed.files == {"solution.py": b"1"} and renamed.notes
    assert "neither an archive nor an entry file" in refusal(root / "letter.pdf")


def test_links_inside_become_copies(pack):
    unpacked = take(pack(WORK | {"docs/main": "../solution.py", "copy": "docs", "gone": "absent"}))
    copies = {"docs/main": WORK["solution.py"], "copy/main": WORK["solution.py"], "copy/résumé.md": b"notes"}
    assert unpacked.files == WORK | copies
    assert unpacked.notes == ("A link to nothing in the submission was left out.",)


def test_hard_links(tmp_path):
    path = as_tar(tmp_path, {"sent/a": b"1", "sent/b/c": "sent/a"}, link=tarfile.LNKTYPE)
    assert take(path).files == {"a": b"1", "b/c": b"1"}
    assert "outside" in refusal(as_tar(tmp_path, WORK | {"b": "../a"}, link=tarfile.LNKTYPE))


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"link": "../outside"}, "outside"),
        ({"link": "/outside"}, "outside"),
        ({"docs/up": "..", "link": "docs/up/../outside"}, "outside"),
        ({"a": "b", "b": "a"}, "loop"),
        ({"a/link": "../b", "b/link": "../a"}, "--max-depth"),
        ({"big": bytes(2**20)}, "--max-megabytes"),
        ({"half": bytes(600_000), "link": "half"}, "--max-megabytes"),
        (dict.fromkeys("abcdefgh", b""), "--max-files"),
        ({"a/b/c/d/e": b""}, "--max-depth"),
    ],
)
def test_refusals_are_alike_for_every_packing(pack, extra, cause):
    assert cause in refusal(pack(WORK | extra), megabytes=1, files=9, depth=4)


@pytest.mark.parametrize("packer", [as_zip, as_tar])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../outside", "outside"),
        ("a\\..\\..\\outside", "outside"),
        ("/outside", "outside"),
        ("C:\\outside", "outside"),
        ("./solution.py", "twice"),
        ("solution.py/a", "both a folder and a file"),
        ("a" * 300, "too long"),
    ],
)
def test_bad_member_names(tmp_path, packer, name, cause):
    assert cause in refusal(packer(tmp_path, WORK | {name: b""}))


def test_work_on_what_is_left_out_is_bounded(tmp_path):
    many = {f"node_modules/{number}": b"" for number in range(100)}
    assert "--max-files" in refusal(as_zip(tmp_path, WORK | many), files=2)
    header = tarfile.TarInfo("node_modules/huge")
    header.size = 2**32
    (tmp_path / "huge.tgz").write_bytes(gzip.compress(header.tobuf()))
    assert "--max-megabytes" in refusal(tmp_path / "huge.tgz")


@pytest.mark.parametrize("packer", [as_zip, as_tar, as_bundle])
def test_a_download_cut_short(tmp_path, packer):
    path = packer(tmp_path, WORK)
    path.write_bytes(path.read_bytes()[:-6])
    assert "corrupt" in refusal(path)


def test_a_tar_cut_between_members(tmp_path):
    path = as_tar(tmp_path, WORK, "")
    path.write_bytes(path.read_bytes()[:1024])
    assert "corrupt" in refusal(path)


def test_sources_that_cannot_be_taken(tmp_path):
    data = bytearray(as_zip(tmp_path, WORK).read_bytes())
    data[data.index(b"PK\x01\x02") + 8] |= 1
    root = as_folder(tmp_path, {"a.zip": data, "b.zip": b"", "c.7z": b"x", "d/.DS_Store": b"", "e/a": b""})
    os.mkfifo(root / "e/pipe")
    causes = {"a.zip": "is encrypted", "b.zip": "is empty", "c.7z": "not supported", "d": "is empty"}
    for name, cause in (causes | {"e": "device", "e/pipe": "device", "f": "does not exist"}).items():
        assert cause in refusal(root / name)


def test_lfs_pointers_and_empty_submodules_are_noted(pack):
    pointer = b"version https://git-lfs.github.com/spec/v1\n"
    notes = take(pack(WORK | {"data": pointer, ".gitmodules": b'[submodule "a"]\n\tpath = a\n'})).notes
    assert "LFS" in notes[0] and "submodule" in notes[1]


@pytest.fixture
def history(tmp_path):
    """A repository whose first commit, tagged v1, holds WORK."""
    root = as_repository(tmp_path, WORK)
    git(root, "tag", "-am", "First", "v1")
    (root / "solution.py").write_bytes(b"second")
    git(root, "commit", "-qam", "Second")
    (root / "solution.py").write_bytes(b"uncommitted")
    return root


def test_local_repositories(history, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", "sent", "bare.git")
    assert take(history).files["solution.py"] == b"uncommitted"
    for location in (history.as_uri(), tmp_path / "bare.git"):
        assert take(location).files["solution.py"] == b"second"
        assert take(f"{location}#v1").files == WORK
    assert take(f"{history}@{git(history, 'rev-parse', '--short', 'HEAD~')}").files == WORK
    assert "no branch, tag or commit" in refusal(f"{history}#--help")
    assert "missing" in refusal(f"{history}#{'0' * 40}")


def test_a_bundle_with_two_branches_and_no_head(history):
    git(history, "branch", "first", "v1")
    git(history, "bundle", "create", "-q", "two.bundle", "work", "first")
    assert "several branches" in refusal(history / "two.bundle")
    assert take(f"{history}/two.bundle#first").files == WORK


def test_a_repositorys_own_settings_are_never_read(history, monkeypatch):
    (history / ".git/config").write_text("[any git that reads this fails")
    monkeypatch.setenv("GIT_DIR", str(history / ".git"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(history / ".git/config"))
    assert take(f"{history.as_uri()}#v1").files == WORK


def test_pointers_to_another_repository_are_not_followed(history, tmp_path):
    git(tmp_path, "clone", "-q", "--shared", "sent", "borrower")
    assert "missing" in refusal(f"{tmp_path}/borrower#v1")
    git(history, "worktree", "add", "-q", "../linked")
    assert "somewhere else" in refusal(f"{tmp_path}/linked#v1")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The address of a plain web server for the test's folder."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_url(history, served):
    git(history, "update-server-info")
    host = served.removeprefix("http://")
    assert take(f"{served}/sent/.git").files["solution.py"] == b"second"
    assert take(f"{served}/sent/.git@v1").files == WORK
    message = refusal(f"http://user:placeholder@{host}/absent?key=placeholder")
    assert f"http://{host}/absent" in message and "placeholder" not in message
    assert "placeholder" not in refusal(f"user:placeholder@{host}/task")
    assert "not supported" in refusal(f"ftp://{host}/task")


def test_links_to_a_folder_a_file_and_a_pull_request(tmp_path, served):
    work = {"solution.py": b"one", "docs/a.md": b"a"}
    root = as_repository(tmp_path, {"other.py": b""} | {f"mine/{name}": work[name] for name in work})
    git(root, "branch", "fix/it")
    git(root, "update-ref", "refs/pull/7/head", "HEAD")
    git(root, "commit", "-qm", "Later", "--allow-empty")
    git(tmp_path, "clone", "-q", "--mirror", "sent", "one/task")
    git(tmp_path / "one/task", "update-server-info")
    url = f"{served}/one/task"
    for page in ("tree/fix/it/mine", "blob/work/mine/docs/a.md#L1"):
        assert take(f"{url}/{page}").files == work
    assert subjects(take(f"{url}?tab=readme")) == ["Later", "Work"]
    assert subjects(take(f"{url}/pull/7")) == ["Work"]
    assert subjects(take(f"{url}/compare/work...fix/it")) == ["Work"]
    assert "no branch, tag or commit 'unknown/page'" in refusal(f"{url}/-/unknown/page")
    assert "no folder or file 'absent'" in refusal(f"{url}/tree/work/absent")


def test_a_repository_that_uses_sha256(tmp_path, served):
    git(tmp_path, "init", "-q", "-b", "work", "--object-format=sha256", "sent")
    root = as_repository(tmp_path, WORK)
    first = git(root, "rev-parse", "HEAD")
    git(root, "commit", "-qm", "Later", "--allow-empty")
    git(root, "bundle", "create", "-q", "../sent.bundle", "HEAD")
    git(root, "update-server-info")
    git(tmp_path, "clone", "-q", "--bare", "--depth=1", root.as_uri(), "shallow.git")
    assert len(first) == 64 and subjects(take(tmp_path / "shallow.git")) == ["Later"]
    for location in (root, root.as_uri(), tmp_path / "sent.bundle", f"{served}/sent/.git"):
        assert (take(location).files, subjects(take(location))) == (WORK, ["Later", "Work"])
        assert subjects(take(f"{location}#{first}")) == ["Work"]


@pytest.mark.parametrize("hash_name", ["sha1", "sha256"])
def test_a_repository_that_keeps_its_refs_in_tables(tmp_path, hash_name):
    """Made by git 2.56: `work` tagged v1, 300 branches, one deleted, and HEAD on a later commit."""
    sent = Path(__file__).with_name(f"reftable-{hash_name}.tar.xz")
    assert subjects(take(sent)) == ["Later", "Work"]
    with tarfile.open(sent) as archive:
        archive.extractall(tmp_path, filter="data")
    assert take(tmp_path.as_uri()).files == {"solution.py": b"2\n"}
    for name in ("v1", "work", "many/1", "many/99"):
        assert take(f"{tmp_path}#{name}").files == {"solution.py": b"1\n"}
    assert "no branch" in refusal(f"{tmp_path}#gone")
    table = min((tmp_path / ".git/reftable").glob("*.ref"))
    table.write_bytes(table.read_bytes()[:5000])
    assert "corrupt" in refusal(f"{tmp_path}#v1")


def subjects(unpacked):
    return [commit.subject for commit in unpacked.commits]


def test_the_log_is_kept_however_a_repository_is_sent(history, tmp_path):
    message = "Merge pull request #1 from account/work for Test\n\nA body."
    git(history, "commit", "-qam", message, "--date=2026-01-02T03:04:05+02:00")
    git(history, "bundle", "create", "-q", "../sent.bundle", "HEAD")
    git(tmp_path, "clone", "-q", "--depth=2", history.as_uri(), "shallow")
    (history / ".git/config").write_text("[any git that reads this fails")
    everything = {f"a/{name}": data for name, data in read_tree(history, lambda name: False).items()}
    sent = [history, history.as_uri(), tmp_path / "sent.bundle", as_zip(tmp_path, everything)]
    for location in [*sent, as_tar(tmp_path, everything)]:
        unpacked = take(location)
        assert subjects(unpacked) == ["Merge pull request #1 from [name] for [name]", "Second", "Work"]
        assert unpacked.commits[0].time == datetime(2026, 1, 2, 1, 4, 5, tzinfo=UTC)
        assert unpacked.files.keys() == WORK.keys()
    assert subjects(take(tmp_path / "shallow"))[1:] == ["Second"]


def test_a_history_that_is_damaged_or_a_librarys_is_passed_over(history, tmp_path):
    library = {f"lib/{name}": data for name, data in read_tree(history, lambda name: False).items()}
    assert take(as_zip(tmp_path, library | WORK | {"a.py": b""})).commits == ()
    shutil.rmtree(history / ".git/objects")
    assert take(history).commits == ()


@pytest.mark.parametrize(
    ("name", "part"), [("a.docx", "[Content_Types].xml"), ("a.odt", "mimetype"), ("a.pages", "x")]
)
def test_a_lone_document_is_kept_whole(tmp_path, name, part):
    path = as_zip(tmp_path, {part: b"", "word/document.xml": b""}).rename(tmp_path / name)
    for entry in ((), ("*.pdf", f"*{path.suffix.upper()}")):
        assert take(path, entry).files == {name: path.read_bytes()}
    assert list(take(path, [f"design{path.suffix}"]).files) == [f"design{path.suffix}"]
    assert "neither an archive nor an entry file" in refusal(path)


def test_a_zip_that_was_renamed_as_a_document_is_still_unpacked(tmp_path):
    assert take(as_zip(tmp_path, WORK).rename(tmp_path / "a.docx")).files == WORK


def test_a_lone_gzipped_file(tmp_path):
    (path := tmp_path / "one.csv.gz").write_bytes(packed := gzip.compress(b"id,label"))
    assert Source.at(path).name == "one"
    assert take(path, ["predictions.csv"]).files == {"predictions.csv": b"id,label"}
    assert take(path, ["predictions.csv", "predictions.csv.gz"]).files == {"predictions.csv.gz": packed}
    path.write_bytes(gzip.compress(bytes(2 << 20)))
    assert "over the limit" in refusal(path, entry=["predictions.csv"], megabytes=1)


def test_a_silent_server_is_given_up_on(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("reviewkit.intake.git.TIMEOUT_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert "took over" in refusal(f"http://127.0.0.1:{server.getsockname()[1]}/task")


paths = st.lists(st.sampled_from(["a", "b c", "é", "語"]), min_size=1, max_size=3).map(
    lambda parts: "/".join(parts) + ".txt"
)
trees = st.dictionaries(paths, st.binary(max_size=20), max_size=5).map(lambda tree: tree | WORK)


@quick
@given(trees, trees)
def test_the_digest_is_of_paths_and_bytes_alone(tree, other):
    respelt = {unicodedata.normalize("NFD", name): tree[name] for name in reversed(tree)}
    assert digest_tree(respelt) == digest_tree(tree)
    assert (digest_tree(tree) == digest_tree(other)) == (tree == other)


@quick
@given(trees, st.sampled_from([as_folder, as_zip, as_tar]), st.sampled_from(["", "./a/", "a\\b\\"]))
def test_any_packing_gives_back_the_same_files(tree, packer, wrapper):
    with tempfile.TemporaryDirectory() as folder:
        assert take(packer(Path(folder), {wrapper + name: tree[name] for name in tree})).files == tree


@quick
@given(st.sampled_from([as_zip, as_tar]), st.integers(0, 1000), st.integers(1, 255))
def test_a_damaged_byte_is_refused_or_changes_no_content(packer, position, flip):
    with tempfile.TemporaryDirectory() as folder:
        path = packer(Path(folder), WORK)
        data = bytearray(path.read_bytes())
        data[position % len(data)] ^= flip
        path.write_bytes(data)
        try:
            files = take(path).files
        except InputError:
            return
        assert set(files.values()) <= set(WORK.values())

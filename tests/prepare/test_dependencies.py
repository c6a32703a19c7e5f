import io
import itertools
import json
import os
import subprocess
import threading
import zipfile

import pytest
from helpers import CHECKS, MANIFEST, cli, ids, new_cohort, new_packet, rows, write
from registries import serving, wheel

import reviewkit as rk
from reviewkit.prepare.dependencies.node import read_node
from reviewkit.prepare.dependencies.python import read_python
from reviewkit.prepare.dependencies.store import (
    Resolution,
    declared_dependencies,
    is_public,
    prune_dependencies,
    resolve_dependencies,
    stored_listing,
)
from reviewkit.sandbox.sandbox import Sandbox


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """The registry that this machine is set up for."""
    for name in list(os.environ):
        if name.lower().startswith(("pip_", "npm_config_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with serving() as ours:
        settings = {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{ours.url}/simple",
            "PIP_NO_CACHE_DIR": "1",
            "npm_config_registry": ours.url,
            "npm_config_cache": str(tmp_path / "npm-cache"),
            "npm_config_fetch_retries": "0",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield ours


@pytest.fixture
def foreign():
    """A server that the candidate names. No test may end with it having been asked for anything."""
    with serving() as theirs:
        yield theirs
    assert theirs.asked == []


@pytest.fixture
def trace(tmp_path):
    """The file that an install script would make."""
    yield tmp_path / "a-script-ran"
    assert not (tmp_path / "a-script-ran").exists()


def tree(files):
    texts = {name: json.dumps(each) if isinstance(each, dict) else each for name, each in files.items()}
    return {name: each.encode() if isinstance(each, str) else each for name, each in texts.items()}


@pytest.fixture
def resolve(tmp_path, registry):
    def resolve(files, **options):
        runtime = rk.find_runtime("node" if "package.json" in files else "python")
        return resolve_dependencies(tree(files), runtime, tmp_path / "store", **options)

    return resolve


def output_of(found, command, files=None, packages=None):
    sandbox = Sandbox.find(rk.find_runtime("any"))
    sandbox = sandbox.configured(sandbox.limits, [], packages).with_dependencies(found.path)
    with sandbox.folder(tree(files or {})) as folder:
        return sandbox.run(folder, command).output.strip()


def python_wants(files):
    return read_python(tree(files), "", "3.12.1")


# What is read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_requirements_as_people_write_them(encoding):
    text = (
        "# généré \\\r\n-i https://example.org/simple\r\n\r\n  Loud_Noise [b, a] >= 1.0  # why\r\n"
        "base==2.0 \\\r\n    --hash=sha256:00 \\\r\n    --hash=sha256:11\r\n    # via loud\r\n"
        "old==1; python_version < '3.9'\r\nwin @ https://example.org/w.whl ; os_name == 'nt'\r\n"
        "-r more\\extra.txt\r\n--constraint=limits.txt\r\n-e .[web]"
    )
    wanted = python_wants(
        {
            "Requirements.txt": text.encode(encoding),
            "more/extra.txt": "extra\n-r ../requirements.txt",
            "limits.txt": "deep<3",
            "pyproject.toml": "[project.optional-dependencies]\nweb = ['server']\ndev = ['linter']",
        }
    )
    assert wanted.problems == []
    assert wanted.specs == ["base==2.0", "extra", "loud-noise[a,b]>=1.0", "server"]
    assert wanted.constraints == ["deep<3"]


def test_poetry_constraints():
    project = """[tool.poetry.dependencies]
        python = "^3.10"
        a = "^1.2.3"
        b = { version = "^0.2", extras = ["x"] }
        c = "~1.4"
        d = "2.0"
        e = "*"
        h = { version = "1", platform = "win32" }
        i = { version = "^1.2 || ^3", platform = "linux" }
        f = { version = "1", optional = true }
        g = [{ version = "1", python = "<3.9" }, { version = ">=2, <4", python = ">=3.9" }]"""
    wanted = python_wants({"pyproject.toml": project})
    assert wanted.specs == [
        "a<2,>=1.2.3",
        "b[x]<0.3,>=0.2",
        "c<1.5,>=1.4",
        "d==2.0",
        "e",
        "g<4,>=2",
        "i<4,>=1.2",
    ]
    assert wanted.locked == {"i": [">=3,<4", ">=1.2,<2"]}


APP = "[project]\nname = 'My.App'\n[project.optional-dependencies]\nweb_ui = ['a']\nall = ['my-app[web-ui]']"
SETUP = """import setuptools
setuptools.setup(name='app', install_requires=['a>1'], extras_require={'x': 'b', ':os_name=="nt"': ['w']})"""
DOCKERFILE = """FROM python\r
# RUN pip install unused
RUN pip install -U pip && python -m pip install --no-cache-dir a==1.0 \\\r
    "b[x]>=2" --progress-bar off -i https://example.org/simple -r /app/reqs.txt dist/*.whl . && echo done
"""
PIPFILE = """[packages]
a = "*"
b = { version = ">=2", extras = ["x"] }
w = { version = "*", sys_platform = "== 'win32'" }
[dev-packages]
linter = "*"
"""


@pytest.mark.parametrize(
    ("files", "specs"),
    [
        ({"requirements.txt": ".[web-ui]", "pyproject.toml": APP}, ["a"]),
        ({"requirements.txt": "-e .[all]", "pyproject.toml": APP}, ["a"]),
        ({"requirements.txt": "my_app[ALL]==0.1", "pyproject.toml": APP}, ["a"]),
        (
            {"requirements.txt": "-e git+https://example.org/a.git#egg=my_app\nb", "pyproject.toml": APP},
            ["b"],
        ),
        ({"requirements.txt": "a==2.6.0+cpu\npywin32==306"}, ["a==2.6.0"]),
        ({"requirements.txt": "a @ file:///croot/a_1671487769961/work"}, ["a"]),
        (
            {"requirements.txt": "a==2", "pyproject.toml": "project.dependencies = ['a==1', 'b']"},
            ["a==2", "b"],
        ),
        ({"requirements/base.txt": "a", "requirements/dev.txt": "linter"}, ["a"]),
        ({"setup.py": SETUP}, ["a>1"]),
        ({"setup.py": SETUP, "requirements.txt": "-e .[x]"}, ["a>1", "b"]),
        ({"setup.py": "import sqlite3\nsetup()"}, []),
        ({"Pipfile": PIPFILE}, ["a", "b[x]>=2"]),
    ],
)
def test_each_way_to_declare(files, specs):
    wanted = python_wants(files)
    assert (wanted.problems, wanted.must_build) == ([], "")
    assert [each for each in wanted.specs if not each.startswith("./")] == specs


@pytest.mark.parametrize(
    ("lock", "text"),
    [
        (
            "uv.lock",
            """package = [{ name = "mine" },
            { name = "a", version = "1.0", resolution-markers = ["python_full_version < '3.11'"] },
            { name = "a", version = "2.0", resolution-markers = ["python_full_version >= '3.11'"] }]""",
        ),
        (
            "pdm.lock",
            "package = [{ name = 'a', version = '2.0' }, { name = 'a', version = '2.0', extras = ['x'] }]",
        ),
        (
            "pylock.toml",
            """default-groups = ["main"]
            packages = [{ name = "a", version = "1.0", marker = "'dev' in dependency_groups" },
            { name = "a", version = "2.0", marker = "'main' in dependency_groups or 'x' in extras" }]""",
        ),
        ("Pipfile.lock", {"default": {"a": {"version": "==2.0"}, "mine": {"path": "."}}}),
    ],
)
def test_a_lock_gives_the_version_for_this_python(lock, text):
    wanted = python_wants({"requirements.txt": "a", lock: text})
    assert (wanted.problems, set(wanted.locked["a"])) == ([], {"==2.0"})


@pytest.mark.parametrize(
    ("files", "options", "names"),
    [
        ({"api/requirements.txt": "a", "requirements.txt": "b"}, {"folder": "api"}, ["a"]),
        ({"api/main.py": "", "requirements.txt": "b"}, {"folder": "api"}, ["b"]),
        ({"api/requirements.txt": "a", "docs/requirements.txt": "b"}, {}, ["a"]),
        ({"api/requirements.txt": "a", "other/requirements.txt": "b"}, {}, []),
        ({"api/requirements.txt": "a"}, {"entry": "solution.py"}, []),
        ({"dockerfile": DOCKERFILE, "reqs.txt": "c"}, {}, ["a", "b", "c"]),
        ({"Dockerfile": DOCKERFILE, "requirements.txt": "d"}, {}, ["d"]),
    ],
)
def test_a_project_in_a_subfolder(files, options, names):
    assert declared_dependencies(tree(files), **options) == names


@pytest.mark.parametrize(
    ("lock", "text"),
    [
        (
            "package-lock.json",
            {
                "dependencies": {
                    "b": {"dependencies": {"@s/a": {"version": "1.5.0"}}},
                    "@s/a": {"version": "1.0.0"},
                }
            },
        ),
        ("yarn.lock", '"@s/a@^1.5":\n  version "1.5.0"\n\n"@s/a@1", "@s/a@^1":\n  version "1.0.0"\n'),
        ("yarn.lock", '"@s/a@npm:^1.5":\r\n  version: 1.5.0\r\n\r\n"@s/a@npm:^1":\r\n  version: 1.0.0\r\n'),
        (
            "pnpm-lock.yaml",
            "      '@s/a':\n        specifier: ^1\n        version: 1.0.0(b@2.0.0)\n"
            "packages:\n  '@s/a@1.5.0':\n",
        ),
        ("bun.lock", '  "b/@s/a": ["@s/a@1.5.0", "", {}],\n  "@s/a": ["@s/a@1.0.0", "", {}],\n'),
    ],
)
def test_other_node_locks_put_the_direct_version_first(lock, text):
    wanted = read_node(tree({"package.json": {"dependencies": {"@s/a": "^1"}}, lock: text}), "")
    assert wanted.locked == {"@s/a": ["1.0.0", "1.5.0"]}


@pytest.mark.parametrize(
    ("file", "text", "named"),
    [
        ("requirements.txt", "loud @ URL/loud-1.0.tar.gz", "loud"),
        ("requirements.txt", "URL/loud-1.0-py3-none-any.whl", "loud-1.0"),
        ("requirements.txt", "-e git+URL/loud.git#egg=loud", "loud"),
        ("requirements.txt", "git+http://one:PASSWORD@HOST/loud.git@main", "loud"),
        ("requirements.txt", "-r URL/more.txt", "more.txt"),
        ("requirements.txt", "-r ../more.txt", "more.txt"),
        ("requirements.txt", "../loud", "loud"),
        ("requirements.txt", "loud @ file:///loud", "loud"),
        ("requirements.txt", "loud===/../../loud", "loud"),
        ("requirements.txt", "loud.tar.gz", "loud"),
        ("requirements.txt", "pip install loud", "pip install loud"),
        ("requirements.txt", "loud=1.0=py312_0", "loud"),
        ("pyproject.toml", "project.dependencies = ['loud']\ntool.uv.sources.loud.git = 'URL'", "loud"),
        ("pyproject.toml", "tool.poetry.dependencies.loud.path = '../loud'", "loud"),
        ("pyproject.toml", "project.dependencies = 'loud'", "pyproject.toml is malformed"),
        ("pyproject.toml", "[project", "pyproject.toml is malformed"),
        ("package.json", '{"dependencies": {"loud": "URL/loud.tgz"}}', "loud"),
        ("package.json", '{"dependencies": {"loud": "git+URL/loud.git"}}', "loud"),
        ("package.json", '{"dependencies": {"loud": "file:../loud"}}', "loud"),
        ("package.json", '{"dependencies": {"loud": "npm:other@URL/loud.tgz"}}', "loud"),
        ("package.json", '{"dependencies": {"../loud": "1"}}', "loud"),
        ("package.json", '{"dependencies": {"a": "1"}, "overrides": {"a": {"loud": "URL/l.tgz"}}}', "loud"),
        ("package.json", '{"dependencies": {"loud": 1}}', "package.json is malformed"),
        ("package.json", "[]", "package.json is malformed"),
    ],
)
def test_what_is_not_a_registry_package_is_named_and_never_fetched(
    resolve, registry, foreign, file, text, named
):
    found = resolve({file: text.replace("URL", foreign.url).replace("HOST", foreign.url[7:])})
    assert named in found.cause and "PASSWORD" not in found.cause
    assert found.next_step and found.path is None and registry.asked == []


def test_nothing_declared_needs_no_store(resolve, tmp_path):
    for files in ({"requirements.txt": "# none\n"}, {"package.json": {"type": "module"}}, {"a.py": ""}):
        found = resolve(files)
        assert (found.digest, found.cause) == (None, None)
    assert not (tmp_path / "store").exists()


# Python


def test_python_sets_are_locked_shared_and_found_offline(
    resolve, registry, foreign, trace, tmp_path, monkeypatch
):
    monkeypatch.setenv("PIP_USER", "1")
    monkeypatch.setenv("PIP_REQUIRE_VIRTUALENV", "1")
    for version in ("1.0", "2.0"):
        registry.add_wheel("base", version)
    registry.add_wheel("loud", "1.0", requires=["base"], scripts="loud = loud:main")
    theirs = foreign.add_wheel("loud", "9.0")
    options = f"--index-url {foreign.url}/simple\n--extra-index-url={foreign.url}/simple\n-f {foreign.url}\n"
    files = {
        "requirements.txt": f"{options}--no-binary :all:\nloud\n-e .",
        "setup.py": f"open({str(trace)!r}, 'w')",
        "uv.lock": f"package = [{{ name = 'base', version = '1.0', wheels = [{{ url = '{theirs}' }}] }}]",
    }
    assert "not installed" in resolve(files, fetch=False).cause
    first = resolve(files)
    assert first.listing == ("base==1.0", "loud==1.0")
    assert (first.path / "bin/loud").read_text().startswith("#!/usr/bin/env python3\n")
    assert (
        resolve({"app/pyproject.toml": "project.dependencies = ['Loud', 'base==1.0']"}, entry="app/a.py")
        == first
    )
    assert [each for each in (tmp_path / "store").iterdir() if each.is_dir()] == [first.path]

    registry.asked.clear()
    assert resolve(files) == resolve(files, fetch=False) == first
    assert registry.asked == []
    (first.path / "loud.py").write_text("edited")
    assert "do not match their hash" in resolve(files).cause
    prune_dependencies(tmp_path / "store", {first.digest})
    assert len(list((tmp_path / "store").iterdir())) == 3
    prune_dependencies(tmp_path / "store", set())
    assert list((tmp_path / "store").iterdir()) == []


def test_a_stale_lock_gives_way_only_where_it_must(resolve, registry):
    for name, version in itertools.product(("base", "other"), ("1.0", "2.0")):
        registry.add_wheel(name, version)
    registry.add_wheel("loud", "2.0", requires=["base>=2", "other"])
    lock = "".join(f"[[package]]\nname = '{name}'\nversion = '1.0'\n" for name in ("loud", "base", "other"))
    found = resolve({"requirements.txt": "loud>=2", "uv.lock": lock})
    assert found.listing == ("base==2.0", "loud==2.0", "other==1.0")


def test_what_exists_only_for_another_system_is_left_out(resolve, registry):
    registry.add_wheel("loud", "1.0")
    registry.add_wheel("registrykeys", "1.0", tag="py3-none-win_amd64")
    registry.add_wheel("wmi", "1.0", requires=["pywin32"])
    found = resolve({"requirements.txt": "loud==1.0\nregistrykeys==1.0\nmath\nwmi"})
    assert found.listing == ("loud==1.0",), found.cause


def test_a_source_package_is_compiled_in_the_sandbox(resolve, registry, foreign, trace, caplog):
    setup = f"""import contextlib, setuptools, urllib.request
with contextlib.suppress(OSError):
    open({str(trace)!r}, "w")
with contextlib.suppress(OSError):
    urllib.request.urlopen({foreign.url!r})
compiled = [setuptools.Extension("fast", ["fast.c"])]
setuptools.setup(name="fast", version="1.0", install_requires=["base"], ext_modules=compiled)
"""
    code = """#include <Python.h>
static struct PyModuleDef fast = {PyModuleDef_HEAD_INIT, "fast", "compiled"};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&fast); }
"""
    registry.add_setuptools()
    registry.add_source("fast", "1.0", {"setup.py": setup, "fast.c": code})
    registry.add_wheel("base", "1.0")
    registry.add_wheel("loud", "1.0", requires=["fast"])
    with caplog.at_level("INFO", "reviewkit"):
        found = resolve({"requirements.txt": "loud"})
    assert found.listing == ("base==1.0", "fast==1.0", "loud==1.0"), found.cause
    assert output_of(found, ["python", "-c", "import fast; print(fast.__doc__)"]) == "compiled"
    assert caplog.messages[0] == "Installing loud." and any(
        "Building fast==1.0" in each for each in caplog.messages
    )


def source_with(backend, requires=()):
    system = f"build-system = {{ requires = {list(requires)}, build-backend = 'ours', backend-path = ['.'] }}"
    return {"pyproject.toml": system, "ours.py": backend}


def test_a_build_cannot_ask_for_a_package_from_elsewhere(resolve, registry, foreign):
    theirs = foreign.add_wheel("tool", "1.0")
    registry.add_source(
        "loud", "1.0", source_with(f"get_requires_for_build_wheel = lambda: ['tool @ {theirs}']")
    )
    assert "its build needs packages that cannot be had" in resolve({"requirements.txt": "loud"}).cause


def test_a_failed_set_is_tried_once_and_leaves_nothing(resolve, registry, tmp_path):
    registry.add_source("loud", "1.0", source_with("raise OSError('no Fortran')"))
    failures = {}
    first = resolve({"requirements.txt": "loud"}, failures=failures)
    assert "loud==1.0" in first.cause and "no Fortran" in first.cause
    registry.asked.clear()
    assert resolve({"Pipfile": "packages.loud = '*'"}, failures=failures) == first and registry.asked == []
    assert list((tmp_path / "store").iterdir()) == []


@pytest.mark.parametrize("way", ["unbuildable", "pinned", "locked"])
def test_the_next_release_stands_in_for_an_old_pin(resolve, registry, way):
    registry.add_wheel("loud", "1.0", tag="cp27-none-any")
    if way == "unbuildable":
        registry.add_source("loud", "1.0", source_with("raise OSError"))
    for version in ("0.9", "2.0", "3.0"):
        registry.add_wheel("loud", version)
    files = {"requirements.txt": "loud==1.0"}
    if way == "locked":
        files = {"requirements.txt": "loud", "uv.lock": "package = [{ name = 'loud', version = '1.0' }]"}
    assert resolve(files).listing == ("loud==2.0 (for 1.0)",)
    assert resolve(files).caveat == ""
    assert "imports loud, and got 2.0 since 1.0" in resolve(files | {"app.py": "import os, loud"}).caveat


def test_a_release_of_fixes_stands_in_for_any_old_pin_without_a_build(resolve, registry):
    registry.add_source("loud", "1.0", source_with("", requires=["compiler"]))
    registry.add_wheel("loud", "1.0", tag="cp27-none-any")
    registry.add_wheel("loud", "1.0.1")
    assert resolve({"requirements.txt": "loud==1.0", "app.py": "import loud"}).listing == (
        "loud==1.0.1 (for 1.0)",
    )
    assert "/simple/compiler/" not in registry.asked


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (
            "pyproject.toml",
            "project = { name = 'app', dependencies = ['loud'], scripts.serve = 'app.cli:main' }",
        ),
        (
            "setup.py",
            "from setuptools import setup\nneeds = ['loud']\nsetup(name='app', install_requires=needs,"
            " entry_points={'console_scripts': ['serve=app.cli:main']})",
        ),
    ],
)
def test_a_projects_own_scripts_run_the_code_in_the_working_folder(resolve, registry, file, text):
    registry.add_setuptools()
    registry.add_wheel("loud", "1.0")
    code = "import loud\ndef main():\n    print(loud.shout('sent'))"
    files = {f"api/{file}": text, "api/src/app/__init__.py": "", "api/src/app/cli.py": code}
    found = resolve(files, folder="api")
    assert found.listing == ("loud==1.0",), found.cause
    assert resolve(files, folder="api", fetch=False) == found
    assert (
        output_of(found, ["serve"], files | {"api/src/app/cli.py": code.replace("sent", "edited")})
        == "EDITED"
    )


def test_what_the_packet_has_is_not_installed_again(resolve, registry, tmp_path):
    packages = tmp_path / "packages"
    for name, version, needs in (("torch", "2.0+cpu", ["base", "plots; extra == 'x'"]), ("base", "1.0", [])):
        zipfile.ZipFile(io.BytesIO(wheel(name, version, needs)[1])).extractall(packages)
    for name, version in (("torch", "1.0"), ("torch", "3.0"), ("base", "2.0"), ("plots", "1.0")):
        registry.add_wheel(name, version)
    registry.add_wheel("embed", "1.0", requires=["torch>=1"])

    assert resolve({"requirements.txt": "torch==2.0\nnvidia-cublas==1"}, packages=packages).listing == ()
    assert registry.asked == []
    lock = "package = [{ name = 'torch', version = '3.0' }]"
    found = resolve({"requirements.txt": "embed", "uv.lock": lock}, packages=packages)
    assert found.listing == ("embed==1.0",)
    asking = "import importlib.metadata as m, torch; print(torch.version, m.version('torch'))"
    assert output_of(found, ["python", "-c", asking], packages=packages) == "2.0+cpu 2.0+cpu"
    assert resolve({"requirements.txt": "torch[x]\nbase>1"}, packages=packages).listing == (
        "base==2.0",
        "plots==1.0",
    )


@pytest.mark.parametrize("vendored", [False, True])
def test_a_wheel_cannot_lead_pip_elsewhere(resolve, registry, foreign, vendored):
    file, data = wheel("loud", "1.0", requires=[f"built @ {foreign.add_source('built', '1.0', {})}"])
    registry.add_file("loud", file, data)
    cause = resolve(
        {"requirements.txt": f"./wheels/{file}" if vendored else "loud", f"wheels/{file}": data}
    ).cause
    assert "built cannot be installed: another package asks for it" in cause


def test_a_vendored_wheel_is_installed_for_the_runtimes_python(registry, tmp_path):
    registry.add_wheel("backport", "1.0")
    file, data = wheel("loud", "1.0", requires=["backport; python_version < '3.10'"])
    ours = rk.find_runtime("python")
    older = rk.Runtime("python", "3.9.1", ours.executable)
    found = resolve_dependencies(tree({"requirements.txt": file, file: data}), older, tmp_path / "store")
    assert found.listing == ("backport==1.0", "loud==1.0")


def test_a_conflict_names_the_packages(resolve, registry):
    registry.add_wheel("base", "1.0")
    registry.add_wheel("loud", "1.0", requires=["base>1"])
    cause = resolve({"requirements.txt": "loud\nbase==1.0"}).cause
    assert "loud" in cause and "base" in cause and "conflict" in cause


def test_the_limit_on_size(resolve, registry, monkeypatch):
    monkeypatch.setenv("REVIEWKIT_INSTALL_MEGABYTES", "1")
    registry.add_wheel("loud", "1.0", files={"data.bin": "0" * 2_000_000})
    found = resolve({"requirements.txt": "loud"})
    assert (found.cause, found.next_step) == (
        "Installing loud takes over 1 MB.",
        "Raise REVIEWKIT_INSTALL_MEGABYTES.",
    )


def test_the_limit_on_time(resolve, registry, monkeypatch):
    monkeypatch.setenv("REVIEWKIT_INSTALL_SECONDS", "1")
    registry.stall = threading.Event()
    assert resolve({"requirements.txt": "loud"}).cause == "Installing loud takes over 1 seconds."
    registry.stall.set()


@pytest.mark.parametrize(
    "files", [{"requirements.txt": "loud"}, {"package.json": {"dependencies": {"loud": "1"}}}]
)
def test_a_registry_that_is_down_is_not_blamed_on_the_package(resolve, registry, monkeypatch, files):
    monkeypatch.setenv("PIP_RETRIES", "1")
    registry.shutdown()
    registry.socket.shutdown(2)  # The port stays ours, and refuses connections.
    found = resolve(files)
    assert "loud" in found.cause and "could not be reached" in found.cause and "network" in found.next_step


# Node


def test_node_sets_are_locked_and_run_no_script_outside_the_sandbox(
    resolve, registry, foreign, trace, monkeypatch
):
    monkeypatch.setenv("NODE_ENV", "production")
    scripts = dict.fromkeys(("preinstall", "install", "postinstall", "prepare"), f"touch {trace}")
    for version in ("1.0.0", "1.1.0"):
        registry.add_npm("@our/base", version)
        registry.add_npm("loud", version, dependencies={"@our/base": "^1"}, scripts=scripts)
    registry.add_npm("tool", "1.0.0", bin={"tool": "index.js"})
    registry.add_npm("mac", "1.0.0", os=["darwin"])
    locked = {"version": "1.0.0", "resolved": foreign.add_npm("loud", "1.0.0")}
    files = {
        "package.json": {
            "dependencies": {"loud": "^1.0.0", "mine": "file:./mine", "other": "npm:tool@1"},
            "devDependencies": {"tool": "latest"},
            "optionalDependencies": {"mac": "1"},
            "scripts": scripts,
        },
        "package-lock.json": {"packages": {"node_modules/loud": locked, "node_modules/@our/base": locked}},
        ".npmrc": f"registry={foreign.url}\n@our:registry={foreign.url}\nignore-scripts=false",
        "mine/package.json": {"name": "mine", "version": "0.1.0", "scripts": scripts},
        "mine/index.js": "exports.version = 'own'",
    }
    found = resolve(files)
    assert found.listing == ("@our/base@1.0.0", "loud@1.0.0", "mine@0.1.0", "tool@1.0.0"), found.cause
    assert (found.path / "node_modules/.bin/tool").exists()
    assert not is_public(found.path.parent, found.digest)
    versions = "['loud', 'mine', 'other'].map((name) => require(name).version).join()"
    said = subprocess.check_output([rk.find_runtime("node").executable, "-p", versions], cwd=found.path)
    assert said == b"1.0.0,own,1.0.0\n"
    registry.asked.clear()
    assert resolve(files) == found and registry.asked == []


@pytest.fixture
def outside(tmp_path, trace):
    manifest = {"name": "deep", "version": "1.0.0", "scripts": {"prepare": f"touch {trace}"}}
    rk.write_tree(tmp_path / "outside", tree({"package.json": manifest}))
    return manifest


@pytest.mark.parametrize("way", ["url", "git", "folder"])
def test_a_package_cannot_lead_npm_elsewhere(resolve, registry, foreign, outside, tmp_path, way):
    theirs = foreign.add_npm("deep", "1.0.0")
    specs = {"url": theirs, "git": f"git+{foreign.url}/deep.git", "folder": f"file:{tmp_path}/outside"}
    registry.add_npm("loud", "1.0.0", dependencies={"deep": specs[way]})
    cause = resolve({"package.json": {"dependencies": {"loud": "1"}}}).cause
    assert "deep cannot be installed: another package asks for it" in cause


def test_a_packages_own_lock_file_is_ignored(resolve, registry, foreign, outside):
    needs, target = {"deep": "1", "far": "1"}, "../../../../outside"
    packages = {
        "": {"dependencies": needs},
        "node_modules/far": {"version": "1.0.0", "resolved": foreign.add_npm("far", "1.0.0")},
        "node_modules/deep": {"link": True, "resolved": target},
        target: outside,
    }
    files = {"npm-shrinkwrap.json": json.dumps({"lockfileVersion": 3, "packages": packages})}
    registry.add_npm("loud", "1.0.0", files, dependencies=needs, _hasShrinkwrap=True)
    for name in needs:
        registry.add_npm(name, "1.2.0")
    found = resolve({"package.json": {"dependencies": {"loud": "1"}}})
    assert found.listing == ("deep@1.2.0", "far@1.2.0", "loud@1.0.0")


@pytest.mark.parametrize(
    ("name", "versions", "why"),
    [("absent", "1", "does not have it"), ("native", "2", "does not have it"), ("native", "1", "compile")],
)
def test_a_node_package_that_cannot_be_had_is_named(resolve, registry, name, versions, why):
    registry.add_npm("native", "1.0.0", {"binding.gyp": "{}"})
    cause = resolve({"package.json": {"dependencies": {name: versions}}}).cause
    assert f"dependency {name}" in cause and why in cause


def test_an_addon_is_compiled_in_the_sandbox(resolve, registry):
    code = """#include <node_api.h>
#include <uv.h>
NAPI_MODULE_INIT() { napi_value answer; napi_create_int32(env, 42, &answer); return answer; }
"""
    files = {
        "binding.gyp": "{'targets': [{'target_name': 'native', 'sources': ['native.c']}]}",
        "native.c": code,
        "index.js": "module.exports = require('./build/Release/native.node')",
    }
    scripts = {"install": "ln -s /etc/passwd outside; node-gyp rebuild"}
    registry.add_npm("node-gyp", "1.0.0", bin={"node-gyp": "index.js"})
    registry.add_npm("native", "1.0.0", files, scripts=scripts, optionalDependencies={"node-gyp": "1"})
    registry.add_npm("downloader", "1.0.0", scripts={"postinstall": "exit 1"})
    found = resolve({"package.json": {"dependencies": {"native": "1", "downloader": "1"}}})
    assert output_of(found, ["node", "-p", "require('native')"]) == "42", found.cause
    assert "downloader@1.0.0 failed" in found.caveat
    assert not (found.path / "node_modules/native/outside").is_symlink()


def test_peers_that_conflict_do_not_stop_the_installation(resolve, registry):
    for name, version in (("linter", "1.0.0"), ("linter", "2.0.0"), ("base", "1.0.0")):
        registry.add_npm(name, version)
    registry.add_npm("plugin", "1.0.0", peerDependencies={"linter": "1"})
    registry.add_npm("loud", "1.0.0", peerDependencies={"base": "1"})
    found = resolve(
        {"package.json": {"dependencies": {"loud": "1"}, "devDependencies": {"linter": "2", "plugin": "1"}}}
    )
    assert found.listing == ("base@1.0.0", "linter@2.0.0", "loud@1.0.0", "plugin@1.0.0")


def test_a_version_that_a_mirror_lacks_stops_only_what_needs_it(resolve, registry, foreign):
    for name in ("loud", "compiler"):
        registry.add_npm(name, "1.2.0")
    registry.add_npm("linter", "1.0.0", dependencies={"absent": "1"})
    tools = {"compiler": "1", "linter": "1", "forked": f"git+{foreign.url}/forked.git"}
    files = {
        "package.json": {"dependencies": {"loud": "^1.1"}, "devDependencies": tools},
        "package-lock.json": {"packages": {"node_modules/loud": {"version": "1.1.0"}}},
    }
    found = resolve(files)
    assert found.listing == ("compiler@1.2.0", "loud@1.2.0"), found.cause


def test_node_packages_that_the_packet_has_are_not_installed_again(resolve, registry, tmp_path):
    rk.write_tree(tmp_path / "packages", tree({"node_modules/loud/package.json": {"version": "1.2.0"}}))
    found = resolve({"package.json": {"dependencies": {"loud": "^1.1"}}}, packages=tmp_path / "packages")
    assert (found.path, found.cause, registry.asked) == (None, None, [])
    assert resolve({"package.json": {"dependencies": {"loud": "^2"}}}, packages=tmp_path / "packages").cause


# Through a cohort

OWN_PACKAGES = "format = 2\n" + MANIFEST.replace('"python"', '"python"\ndependencies = "submission"')


def test_a_cohort_installs_once_and_regrades_offline(registry, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_USER", "1")
    registry.add_wheel("loud", "1.0")
    hook = {"ours.pth": "import builtins; builtins.hooked = True\n"}
    registry.add_wheel("ours", "1.0", files=hook, scripts="ours = ours:main")
    runtime = '"python"\ndependencies = "submission"\npackages = ["ours"]'
    packet = new_packet(tmp_path / "packet", "format = 2\n" + MANIFEST.replace('"python"', runtime))
    code = "from loud import shout\nimport os\nassert hooked and 'ran' in os.popen('ours').read()"
    solutions = {
        "one": {"solution.py": code, "requirements.txt": "loud"},
        "two": {"solution.py": code, "pyproject.toml": "project.dependencies = ['loud']"},
        "lacking": {"solution.py": code, "requirements.txt": "absent==3"},
    }
    cohort = new_cohort(tmp_path, solutions, packet=packet)
    rk.grade(cohort)
    assert registry.asked.count("/files/loud-1.0-py3-none-any.whl") == 1
    assert {name: row["score"] for name, row in rows(cohort).items()} == {"one": 7, "two": 7, "lacking": None}
    assert "absent==3" in cli("status", cohort).stdout
    digest = rk.Cohort(cohort).result(ids(cohort)["one"]).pins.dependencies
    assert stored_listing(cohort / "dependencies", digest) == ("loud==1.0",)

    registry.asked.clear()
    cli("grade", cohort, ids(cohort)["one"], "--force")
    assert rows(cohort)["one"]["score"] == 7 and registry.asked == []


def test_work_that_fails_with_another_release_than_it_pinned_waits_for_a_person(registry, tmp_path):
    registry.add_wheel("loud", "1.0", tag="cp27-none-any")
    registry.add_wheel("loud", "2.0")
    codes = {"unmoved": "from loud import shout", "moved": "import loud\nshout = lambda text: loud.old(text)"}
    solutions = {name: {"solution.py": code, "requirements.txt": "loud==1.0"} for name, code in codes.items()}
    cohort = new_cohort(tmp_path, solutions, packet=new_packet(tmp_path / "packet", OWN_PACKAGES))
    left = write(cohort / "dependencies/.partial-0", {"half": "installed"})
    cli("grade", cohort)
    assert {name: row["score"] for name, row in rows(cohort).items()} == {"unmoved": 7, "moved": None}
    assert "got 2.0 since 1.0" in " ".join(cli("status", cohort).stdout.split())
    assert not left.exists()


def test_feedback_holds_nothing_that_work_with_a_private_package_said(registry, tmp_path):
    registry.add_wheel("billing", "1.0", files={"billing.py": "MARGIN = 'kept-in-house'"})
    checks = CHECKS.replace(
        "def examples(submission, case):",
        "from reviewkit import Failure\n"
        "def examples(submission, case):\n"
        "    said = submission.call(case)\n"
        "    if len(said) > 50:\n"
        "        raise Failure(f'It said {said}', expected=said, got=said)",
    )
    code = "import billing\nshout = lambda text: open(billing.__file__).read()[::-1] * 3"
    solutions = {
        "reader": {"solution.py": code, "requirements.txt": "billing"},
        "plain": {"solution.py": "shout = lambda text: 'own words'"},
    }
    cohort = new_cohort(
        tmp_path, solutions, packet=new_packet(tmp_path / "packet", OWN_PACKAGES, checks), grade=True
    )
    reader, said = ids(cohort)["reader"], "kept-in-house"[::-1]
    assert said in (cohort / "reports" / f"{reader}.html").read_text()
    page = rk.feedback(cohort, reader, examples=True)
    assert said not in page and "answered is left out" in page and "Expected" in page
    assert "own words" in rk.feedback(cohort, ids(cohort)["plain"])
    (record,) = (cohort / "dependencies").glob("*.json")
    Resolution.load_if_whole(record).replace(is_public=True).save(record)
    assert said in rk.feedback(cohort, reader)


def test_feedback_holds_nothing_that_was_said_beside_a_private_package_of_the_packets(registry, tmp_path):
    registry.add_wheel("billing", "1.0", files={"billing.py": "MARGIN = 'kept-in-house'"})
    manifest = MANIFEST.replace('language = "python"', 'language = "python"\npackages = ["billing"]')
    reader = {"solution.py": "import billing\nshout = lambda text: open(billing.__file__).read()"}
    packet = new_packet(tmp_path / "packet", manifest)
    cohort = new_cohort(tmp_path, {"reader": reader}, packet=packet, grade=True)
    (candidate,) = ids(cohort).values()
    assert "kept-in-house" in (cohort / "reports" / f"{candidate}.html").read_text()
    assert "kept-in-house" not in rk.feedback(cohort, candidate)
    (cohort / "packages/.all-public").touch()
    assert "kept-in-house" in rk.feedback(cohort, candidate)


def test_feedback_holds_nothing_that_a_failed_install_said(registry, tmp_path):
    registry.add_source("loud", "1.0", source_with("raise OSError('kept-in-house')"))
    solution = {"solution.py": "from loud import shout", "requirements.txt": "loud"}
    cohort = new_cohort(tmp_path, {"reader": solution}, packet=new_packet(tmp_path / "packet", OWN_PACKAGES))
    (candidate,) = ids(cohort).values()
    assert "kept-in-house" in rk.grade(cohort).problems[0]
    rk.choose(cohort, candidate, by="Lead", reason="It does not install.", count_failure=True)
    assert "kept-in-house" not in rk.feedback(cohort, candidate)


def test_a_node_project_finds_and_can_write_its_own_node_modules(tmp_path, registry):
    registry.add_npm("loud", "1.0.0")
    manifest = 'format = 3\nname = "a"\npass_mark = 1\nentry.start = "any"\n'
    manifest += 'check = [{ id = "a", points = 1 }]\n'
    manifest += 'runtime = { language = "node", dependencies = "submission" }'
    checks = """
from reviewkit import Case, require
def a(submission, case):
    'It ends well.'
    run = submission.run()
    require(run.succeeded and not any("node_modules/loud" in name for name in run.files), "No.")
def draw(rng):
    yield Case(check="a", public=True)
"""
    uses = "mkdir -p node_modules/.cache && node node_modules/loud/index.js"

    def project(**scripts):
        own = json.dumps({"dependencies": {"loud": "1"}, "scripts": scripts})
        return {"api/package.json": own, "README.md": ""}

    solutions = {
        "built": project(build=uses, start=uses),
        "plain": project(start=uses),
        "fails": project(
            start="node -e \"console.error('\\033[31m' + require.resolve('loud')); process.exit(1)\""
        ),
    }
    own = {"packet.toml": manifest, "prompt.md": "End.", "sealed/checks.py": checks}
    cohort = new_cohort(tmp_path, solutions, packet=write(tmp_path / "packet", own), grade=True)
    assert [rows(cohort)[name]["score"] for name in solutions] == [1, 1, None]
    # With its real path elsewhere, tsc refuses to declare a type from a package's own dependency.
    assert rk.standing(cohort, ids(cohort)["fails"]).question.log == "/.sandbox/node_modules/loud/index.js"

import json
import os
import subprocess
import threading

import pytest
from helpers import MANIFEST, cli, ids, new_cohort, new_packet, rows
from registries import serving, wheel

import reviewkit as rk
from reviewkit.prepare.dependencies.node import read_node
from reviewkit.prepare.dependencies.python import read_python
from reviewkit.prepare.dependencies.store import prune_dependencies, resolve_dependencies, stored_listing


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
    assert wanted.locked == {"deep": ["<3"]}


def test_poetry_constraints():
    project = """[tool.poetry.dependencies]
        python = "^3.10"
        a = "^1.2.3"
        b = { version = "^0.2", extras = ["x"] }
        c = "~1.4"
        d = "2.0"
        e = "*"
        f = { version = "1", optional = true }
        g = [{ version = "1", python = "<3.9" }, { version = ">=2, <4", python = ">=3.9" }]"""
    specs = python_wants({"pyproject.toml": project}).specs
    assert specs == ["a<2,>=1.2.3", "b[x]<0.3,>=0.2", "c<1.5,>=1.4", "d==2.0", "e", "g<4,>=2"]


def test_a_lock_gives_this_pythons_version_unless_it_is_out_of_date():
    lock = """package = [
        { name = "a", version = "1.0", resolution-markers = ["python_full_version < '3.11'"] },
        { name = "a", version = "2.0", resolution-markers = ["python_full_version >= '3.11'"] },
        { name = "b", version = "1.0" }, { name = "mine" }]"""
    wanted = python_wants({"pyproject.toml": "project.dependencies = ['a', 'b>=2']", "uv.lock": lock})
    assert wanted.locked == {"a": ["==2.0"]}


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
        ("package.json", '{"devDependencies": {"loud": "git+URL/loud.git"}}', "loud"),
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


def test_a_source_package_is_never_built(resolve, registry, trace, tmp_path):
    registry.add_source("built", trace)
    registry.add_wheel("loud", "1.0", requires=["built"])
    cause = resolve({"requirements.txt": "loud"}).cause
    assert "built" in cause and "no wheel" in cause
    assert list((tmp_path / "store").iterdir()) == []


@pytest.mark.parametrize("vendored", [False, True])
def test_a_wheel_cannot_lead_pip_elsewhere(resolve, registry, foreign, trace, vendored):
    file, data = wheel("loud", "1.0", requires=[f"built @ {foreign.add_source('built', trace)}"])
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


def test_node_sets_are_locked_and_run_no_script(resolve, registry, foreign, trace, monkeypatch):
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


# Through a cohort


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

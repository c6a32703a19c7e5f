"""Tools are found, pinned, and mounted with what they need and nothing else."""

import os
import re
import subprocess

import pytest
from helpers import cli

import reviewkit as rk
from reviewkit.sandbox.sandbox import BACKENDS
from reviewkit.sandbox.tools import find_tools

JAVA = """class Main { public static void main(String[] args) throws Exception {
    java.io.File.createTempFile("scratch", null);
    System.out.println(Runtime.getRuntime().maxMemory() < 1 << 30 ? "hi" : "a heap beyond the limit");
} }"""
PROGRAMS = {
    "cc": ({"main.c": '#include <stdio.h>\nint main() { puts("hi"); }'}, "cc main.c && ./a.out"),
    "npm": ({"package.json": '{"scripts": {"start": "echo hi"}}'}, "npm start --silent"),
    "javac": ({"Main.java": JAVA}, "javac Main.java && java Main"),
    "go": (
        {"main.go": 'package main\nimport "os"\nfunc main() { os.Stdout.WriteString("hi\\n") }'},
        "go run main.go",
    ),
    "cargo": (
        {
            "Cargo.toml": '[package]\nname = "hi"\nversion = "0.1.0"\n',
            "build.rs": "fn main() {}",
            "src/main.rs": 'fn main() { println!("hi"); }',
        },
        "cargo run --quiet",
    ),
}


def shell(isolation, tools, line, files=None):
    sandbox = rk.Sandbox(rk.find_runtime("any"), isolation).with_tools(tools).limited(run_seconds=120)
    with sandbox.folder(files or {}) as folder:
        return sandbox.run(folder, ["sh", "-c", line])


@pytest.mark.parametrize("isolation", BACKENDS)
@pytest.mark.parametrize(
    "name", ["cc", "npm", *(pytest.param(name, marks=pytest.mark.slow) for name in ("javac", "go", "cargo"))]
)
def test_a_toolchain_builds_and_runs(isolation, name):
    tools, (files, line) = find_tools([name]), PROGRAMS[name]
    assert re.fullmatch(r"\d+(\.\d+)*", tools[name].version)
    done = shell(isolation, tools, line, files)
    assert (done.stdout, done.refused_by_sandbox) == ("hi\n", None), done.stderr


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    folders = [tmp_path / name for name in ("bin", ".local/bin", ".manager/shims")]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    return tmp_path


@pytest.mark.parametrize("isolation", BACKENDS)
@pytest.mark.parametrize("prefix", [".", ".local"])
def test_a_tool_in_a_home_folder_shows_nothing_else_of_it(isolation, prefix, home):
    top = home / prefix
    private = [top / name for name in ("notes", "bin/other", "lib/notes", "share/keys", "share/greetings/a")]
    rk.write_tree(home, {str(path.relative_to(home)): "private" for path in private})
    rk.write_tree(
        top, {"bin/greet": f"#!/bin/sh\ncat {top}/share/greet/text", "share/greet/text": "greet 1.2"}
    )
    tools = find_tools(["greet"])
    assert tools["greet"].version == "1.2"
    assert shell(isolation, tools, f"greet; cat {' '.join(map(str, private))}").stdout == "greet 1.2"


def test_a_tool_comes_with_its_shared_libraries(home):
    sources = {"word.c": "int word() { return 7; }", "main.c": "int word(); int main() { return word(); }"}
    rk.write_tree(home, sources | {"bin/other": "", "elsewhere/private": "private"})
    link = "cc main.c -o bin/seven -Lelsewhere -lword -Wl,-rpath,$HOME/elsewhere"
    subprocess.run(f"cc -shared word.c -o elsewhere/libword.so && {link}", shell=True, cwd=home, check=True)
    tools = find_tools(["seven"])
    assert tools["seven"].version.startswith("sha256:")
    done = shell("bubblewrap", tools, f"cat {home}/elsewhere/private; seven")
    assert (done.stdout, done.exit_code) == ("", 7)


def test_a_version_managers_shim_leads_to_the_real_tool(home):
    files = {
        ".manager/shims/greet": "#!/bin/sh\nexit 1",
        ".manager/shims/unset": "#!/bin/sh\nexit 1",
        ".manager/bin/manager": f'#!/bin/sh\nls {home}/.manager/installs/bin/"$2"',
        ".manager/installs/bin/greet": "#!/bin/sh\necho greet 21",
    }
    rk.write_tree(home, files)
    tools = find_tools(["greet"])
    assert (tools["greet"].version, shell("bubblewrap", tools, "greet").stdout) == ("21", "greet 21\n")
    with pytest.raises(rk.PinError, match="Choose a default version"):
        find_tools(["unset"])


def test_a_missing_tool_is_named():
    with pytest.raises(rk.PinError, match="'no-such-compiler' was not found"):
        find_tools(["cc", "no-such-compiler"])


def test_init_refuses_a_tool_that_starts_only_outside_the_sandbox(home):
    files = {"bin/mvn": f"#!/bin/sh\ncat {home}/elsewhere/boot", "elsewhere/boot": "Apache Maven 3.9.1"}
    rk.write_tree(home, files | {"bin/quiet": "#!/bin/sh\nexit 2"})
    rk.write_tree(home, {"cases.jsonl": '{"stdin": "", "stdout": "", "public": true}'})
    for tool, code in (("quiet", 0), ("mvn", 1)):
        options = ["--command", "sh run.sh", "--tool", tool, "--cases", home / "cases.jsonl"]
        cli("packet", "new", home / tool, *options)
        said = cli("init", home / f"with-{tool}", "--packet", home / tool, code=code).stderr
    assert "mvn does not start in the sandbox: cat:" in " ".join(said.split())
    assert not (home / "with-mvn").exists()

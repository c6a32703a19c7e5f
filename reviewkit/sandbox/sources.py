"""Laying out a submission so that its source alone decides what runs, and not what was left beside it."""

import codecs
import io
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from reviewkit.files import Tree, to_bytes, write_tree

SOURCE_TIME = 1_704_067_200
"""Of every file that was sent, so that neither their order nor the sender's clock tells a build anything."""
PRODUCT_TIME = SOURCE_TIME - 86_400

MAKEFILES = ("Makefile", "makefile", "GNUmakefile")

_SHELL = re.compile(rb"#!.*\b(?:ba|da|k|z)?sh\b")
# ELF, Mach-O, a Java class, Windows, a static library, LLVM's bitcode, WebAssembly and a precompiled header.
_COMPILED = re.compile(
    rb"\x7fELF|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|MZ[\x90x]\0|\x64\x86..\0\0|!<arch>\n|BC\xc0\xde|\0asm|gpch",
    re.DOTALL,
)
_SOURCE = re.compile(r"(?i)\.(c|cc|cpp|cxx|m|s|asm|f90|go|rs|zig|swift|hs|ml|java|kt|scala|cs|pyx)")
_LIBRARY = re.compile(r"(?:lib)?(.*?)\.(?:a|so|dylib|dll|node|wasm)(?:\.\d+)*")
_OF_OTHERS = {"vendor", "third_party", "node_modules", "site-packages", "testdata", "fixtures", "wrapper"}
_OUTPUT_FOLDERS = {"build", "dist", "out", "target", "obj"}
# What a build tool remembers of an earlier build, on another machine.
_MEMORIES = re.compile(
    r"(^|/)(CMakeCache\.txt|\.ninja_(log|deps)|[^/]*\.tsbuildinfo)$|(^|/)(CMakeFiles|\.gradle|\.fingerprint)/"
)


def without_leftovers(files: Tree, handout: Tree, will_build: bool = False) -> Tree:
    """The files but for what was compiled from them. With `will_build`, compiled TypeScript goes too."""
    given = {(posixpath.basename(name), data) for name, data in handout.items()}  # In whichever folder.
    own = [PurePosixPath(name) for name in files if (posixpath.basename(name), files[name]) not in given]
    sources = {PurePosixPath(name).stem for name in files if _SOURCE.fullmatch(posixpath.splitext(name)[1])}
    typed = {path.stem for path in own if will_build and path.suffix in (".ts", ".tsx", ".mts", ".cts")}
    scripts = {path.stem for path in own if path.suffix == ".py"}

    def is_leftover(path: PurePosixPath, data: bytes) -> bool:
        is_output = not _OUTPUT_FOLDERS.isdisjoint(path.parent.parts)
        if path.suffix in (".js", ".mjs", ".cjs"):
            is_beside = any(str(path.with_suffix(each)) in files for each in (".ts", ".tsx", ".mts", ".cts"))
            return path.stem in typed and (is_output or is_beside)
        if path.suffix == ".pyc":
            return path.name.partition(".")[0] in scripts
        if path.suffix in (".jar", ".war"):
            classes = tuple(f"/{name}{suffix}" for name in _classes_in(data) for suffix in (".java", ".kt"))
            return bool(sources) and (is_output or any(f"/{name}".endswith(classes) for name in files))
        if path.suffix == ".d":  # make's list of what an object needed.
            return bool(re.match(rb"\S+\.o:", data))
        if not (sources and _COMPILED.match(data)):
            return bool(_MEMORIES.search(str(path)))
        library = _LIBRARY.fullmatch(path.name)  # One that has no source here may be someone else's.
        return not library or is_output or library[1].partition(".")[0] in sources

    gone = {
        str(each) for each in own if _OF_OTHERS.isdisjoint(each.parts) and is_leftover(each, files[str(each)])
    }
    return {name: data for name, data in files.items() if name not in gone}


def _classes_in(jar: bytes) -> set[str]:
    """The paths of the sources that a jar's classes came from, without their endings."""
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(jar)) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return set()
    return {re.sub(r"^.*-INF/classes/|(Kt)?\.class$", "", name) for name in names if name.endswith(".class")}


def lay_out_source(root: Path, files: Tree, handout: Tree) -> None:
    files = without_leftovers(files, handout, will_build=True)
    write_tree(root, files)
    for name, script in scripts_in(files):
        rewrite_script(root / name, script)
    set_times_and_modes(root, files)


def scripts_in(files: Mapping[str, str | bytes]) -> Iterator[tuple[str, bytes]]:
    """Each script, with what Windows does to one undone."""
    for name, content in files.items():
        data = to_bytes(content).removeprefix(codecs.BOM_UTF8)
        if is_shell_script(name, data):
            yield name, data.replace(b"\r\n", b"\n")
        elif data.startswith(b"#!"):
            yield name, re.sub(rb"\A(.*)\r\n", rb"\1\n", data)


def is_shell_script(name: str, data: bytes) -> bool:
    return name.endswith((".sh", ".bash", ".zsh")) or bool(_SHELL.match(data))


def rewrite_script(path: Path, script: bytes) -> None:
    if path.is_file():  # Another file's folder may have taken its place.
        path.write_bytes(script)
        path.chmod(0o755)


def set_times_and_modes(root: Path, files: Mapping[str, str | bytes]) -> None:
    """Give files one time, and an earlier one where a build would put its products. Programs may be run."""
    for name, content in files.items():
        time = SOURCE_TIME if _OUTPUT_FOLDERS.isdisjoint(name.split("/")[:-1]) else PRODUCT_TIME
        if os.path.lexists(path := f"{root}/{name}"):
            os.utime(path, (time, time), follow_symlinks=False)
            if content[:4] == b"\x7fELF":
                Path(path).chmod(0o755)

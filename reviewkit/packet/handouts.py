"""What candidates are sent, and what it tells them of how their work will run."""

import zipfile
from io import BytesIO
from pathlib import Path

from reviewkit.errors import InputError
from reviewkit.files import Tree, read_tree, write_atomic, write_tree
from reviewkit.graders.talks import ModelPin
from reviewkit.packet.manifest import Manifest, ModelAllowance

_NOTE = "GRADING.md"
_PLACEHOLDER = b"@INSTALLED@"
_NOTHING_RUNS = "People read your work. Nothing is installed, and nothing is run."
_FORMATS = {
    "chat": "OpenAI's chat completions format (which Groq's client speaks too)",
    "responses": "OpenAI's responses format",
    "anthropic": "Anthropic's messages format",
}
# Packets of format 2 have one of these in GRADING.md, in place of the placeholder.
_FIXED_NOTES = (
    _NOTHING_RUNS.encode(),
    b"We read only your predictions. Nothing is installed, and none of your code is run.",
)


def make_handout(public_files: Tree, manifest: Manifest, major: str, model: ModelPin | None = None) -> Tree:
    """The prompt and the workspace, with the grading note written from the manifest as it is now."""
    files = {name.removeprefix("workspace/"): data for name, data in public_files.items()}
    if "workspace/packet.toml" not in public_files:
        del files["packet.toml"]
    for fixed in _FIXED_NOTES if _NOTE in files else ():
        files[_NOTE] = files[_NOTE].replace(fixed, _PLACEHOLDER)
    paragraphs = [text for paragraph in _PARAGRAPHS if (text := paragraph(manifest))]
    paragraphs += [_how_to_call(manifest.model, model)] if manifest.model else []
    if paragraphs and not any(_PLACEHOLDER in data for data in files.values()):
        files[_NOTE] = files.get(_NOTE, b"# How your work is graded\n") + b"\n" + _PLACEHOLDER + b"\n"
    note = "\n\n".join([_what_is_installed(manifest, major), *paragraphs]).encode()
    return {
        name: data.replace(b"@RUNTIME_MAJOR@", major.encode()).replace(_PLACEHOLDER, note)
        for name, data in files.items()
    }


def _what_is_installed(manifest: Manifest, major: str) -> str:
    if not manifest.runs_code:
        return _NOTHING_RUNS
    runtime = manifest.runtime
    interpreters = major if runtime.language == "any" else f"{runtime.language} {major}"
    extras = ", ".join(f"`{name.removeprefix('npm:')}`" for name in [*runtime.tools, *runtime.packages])
    # A check may only read a file such as predictions, and the manifest does not say whether it does.
    work = "Any code of yours that we run has" if manifest.entry.any_of else "Your work runs with"
    own = (
        "We install the dependencies that you list in `requirements.txt`, `pyproject.toml` or "
        "`package.json`, from the registry alone."
        if runtime.dependencies == "submission"
        else "Nothing else is installed, so keep to that and the standard library."
    )
    return f"{work} no network, on {interpreters}{f', with {extras}' if extras else ''}. {own}"


def _how_work_starts(manifest: Manifest) -> str:
    if not manifest.entry.start:
        return ""
    dockerfile = "your Dockerfile" if manifest.runtime.dockerfile else "the `CMD` of your Dockerfile"
    return (
        "We start your work by the first of these that it has, which may be in a subfolder: a `run.sh` that "
        f"you wrote; {dockerfile}; a Procfile; the `build` and `start` scripts of `package.json`; the one "
        "evident app of a Python project; the one main package of a Go or Cargo project. If none works, a "
        "person looks at it. A service may listen on any port, and `$PORT` is best. A compose file's other "
        "services, such as a database, are not started."
    )


def _what_a_dockerfile_does(manifest: Manifest) -> str:
    if manifest.runtime.dockerfile:
        return (
            "A Dockerfile is built once, with a network and with only your files. Its image then runs in "
            "place of the runtime above, with no network, so install everything in the build."
        )
    return "A Dockerfile is not built, so its command must work as it is." if manifest.entry.start else ""


def _where_logs_are(manifest: Manifest) -> str:
    if not manifest.agent_log:
        return ""
    return (
        "You may use a coding agent, and you lose nothing if you use none. If you use Claude Code or Codex "
        "CLI, copy the logs of this work into a folder `agent-logs/` beside your files. Claude Code keeps "
        "them in `~/.claude/projects/`, in a folder named after your project's path: send its `.jsonl` "
        "files, with the folders beside them that hold its subagents' logs. Codex CLI keeps them in "
        "`~/.codex/sessions/YEAR/MONTH/DAY/`, as `rollout-*.jsonl`. Send each one as it is, and not as "
        "exported text. **Read a log for anything private before you send it**: it holds all that you typed "
        "and all that the agent read or ran. You may delete whole lines from it."
    )


def _which_weights(manifest: Manifest) -> str:
    names = ", ".join(f"`{name.partition('@')[0]}`" for name in manifest.runtime.models)
    return (
        names and f"These load offline by name from Hugging Face's default cache, and no others do: {names}."
    )


def _how_to_call(allowance: ModelAllowance, model: ModelPin | None) -> str:
    formats = " and ".join(_FORMATS[api] for api in model.apis) if model else "the format that we announce"
    embeddings = "OpenAI-style embeddings are" if model and model.embedding_name else "Embeddings are not"
    return (
        f"Your work can call a language model in {formats}, and another vendor's format cannot be graded. "
        f"{embeddings} offered. The usual clients find it by their variables, such as `OPENAI_BASE_URL` and "
        "`OPENAI_API_KEY`, so do not write an address into your code. One model answers everyone, whichever "
        f"you name. A run may make {allowance.calls} calls and use {allowance.tokens:,} tokens, and fails if "
        "it goes over. Tools that a vendor runs, such as web search, and links to images or files are "
        "refused. No library can download anything, such as tiktoken's vocabulary, so give LangChain's "
        "`OpenAIEmbeddings` the setting `check_embedding_ctx_length=False`."
    )


_PARAGRAPHS = (_which_weights, _how_work_starts, _what_a_dockerfile_does, _where_logs_are)
"""The rest of the grading note. Each gives nothing for a packet that it does not concern."""


def write_handout(files: Tree, out: Path) -> None:
    """Write a hand-out as a folder or a zip. Nothing that is already there and different is overwritten."""
    as_zip = out.suffix.lower() == ".zip"
    archive = BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, data in sorted(files.items()):
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100755 if data.startswith(b"#!") else 0o100644) << 16
            zipped.writestr(member, data, zipfile.ZIP_DEFLATED)
    if as_zip:
        taken = out.exists() and not (out.is_file() and out.read_bytes() == archive.getvalue())
    else:
        taken = out.is_file() or not read_tree(out).items() <= files.items()
    if taken:
        raise InputError(
            f"{out} already exists, and holds something else.", "Choose a new name, or remove it."
        )
    if as_zip:
        write_atomic(out, archive.getvalue())
    else:
        write_tree(out, files)

"""Commands for a packet's author."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import reviewkit as rk
from reviewkit.cli.printing import finish, say, say_notice, say_table
from reviewkit.errors import InputError

app = typer.Typer(help="List, make, try and prove packets.", no_args_is_help=True, rich_markup_mode=None)

PacketArgument = Annotated[str, Argument(metavar="PACKET", help="A built-in packet's name, or a folder.")]

_FORMS = {
    "--from": ((), ("--repo", "--commit")),
    "--entry": (("--cases",), ("--sample",)),
    "--command": (("--cases",), ("--sample", "--build", "--tool")),
    "--labels": (("--metric",), ("--positive", "--id", "--column")),
    "--manual": ((), ()),
}
"""For each form of `packet new`, the options that it needs, and the others that it takes."""


@app.command("list")
def list_packets() -> None:
    """List the built-in packets."""
    manifests = [rk.Packet.find(name).manifest for name in rk.builtin_packets()]
    rows = [(each.name, each.runtime, f"{each.pass_mark} of {each.points}", each.title) for each in manifests]
    say_table(["name", "runtime", "pass mark", "title"], rows)


@app.command()
def new(
    folder: Annotated[Path, Argument(metavar="DIR")],
    source: Annotated[str | None, Option("--from", metavar="PACKET", help="Copy this packet.")] = None,
    repo: Annotated[str | None, Option(help="With --from patch-replay: your own repository.")] = None,
    commit: Annotated[str | None, Option(help="With --repo: its commit. By default, HEAD.")] = None,
    entry: Annotated[str | None, Option(metavar="FILE:FUNCTION", help="Grade this function.")] = None,
    command: Annotated[str | None, Option(help='Grade what this prints, as in "sh run.sh".')] = None,
    cases: Annotated[Path | None, Option(metavar="FILE", help="Their cases, as JSON Lines.")] = None,
    sample: Annotated[int | None, Option(metavar="N", help="Draw N hidden rows for each cohort.")] = None,
    build: Annotated[str | None, Option(help="With --command: a command to run once before it.")] = None,
    tool: Annotated[list[str] | None, Option(help="With --command: a compiler, say. Repeatable.")] = None,
    labels: Annotated[Path | None, Option(metavar="FILE", help="Grade predictions against this CSV.")] = None,
    metric: Annotated[
        str | None, Option(help="Such as accuracy, f1, roc-auc, log-loss, rmse or mrr.")
    ] = None,
    positive: Annotated[str | None, Option(metavar="CLASS", help="With f1: the class to be found.")] = None,
    id: Annotated[str | None, Option("--id", metavar="NAME", help="With --labels: the ids' column.")] = None,
    column: Annotated[str | None, Option(metavar="NAME", help="With --labels: the labels' column.")] = None,
    manual: Annotated[bool, Option("--manual", help="Grade a document, by people alone.")] = False,
) -> None:
    """Make a packet for a function, a command, predictions or a document, or copy another."""
    forms = {
        "--from": source,
        "--entry": entry,
        "--command": command,
        "--labels": labels,
        "--manual": manual or None,
    }
    for_code = {
        "--repo": repo,
        "--commit": commit,
        "--cases": cases,
        "--sample": sample,
        "--build": build,
        "--tool": tool,
    }
    for_labels = {"--metric": metric, "--positive": positive, "--id": id, "--column": column}
    _require_one_form(
        {name for name, value in {**forms, **for_code, **for_labels}.items() if value is not None}
    )
    if source is not None:
        made = (
            rk.fork_for_repository(folder, source, repo, commit) if repo else rk.fork_packet(folder, source)
        )
    elif entry is not None and cases:
        made = rk.new_packet(folder, entry, cases, sample)
    elif command is not None and cases:
        made = rk.new_command_packet(folder, command, cases, sample, build=build or "", tools=tool or ())
    elif labels:
        made = rk.new_labels_packet(folder, labels, metric or "", positive, id=id, column=column)
        truth = rk.Labels(labels, metric or "", id=id, column=column, positive=positive)
        say(f"{labels} has {truth.summary()}.")
        if len(truth.header) > 2 and not (id and column):
            say_notice(
                f"The ids are taken from {truth.columns.id!r}, and the labels from {truth.columns.value!r}. "
                "--id and --column choose others."
            )
        if truth.positive and positive is None:
            say_notice(
                f"F1 is measured with {truth.positive!r} as the positive class. --positive chooses another."
            )
    else:
        made = rk.new_manual_packet(folder)
    for advice in _advice_on_rows(rk.read_cases(cases)) if cases else ():
        say_notice(advice)
    say(f"Made {folder}. {_next_steps(made)}")


def _require_one_form(given: set[str]) -> None:
    forms = [form for form in _FORMS if form in given]
    if len(forms) != 1:
        raise InputError(
            f"{' and '.join(forms)} do not go together." if forms else "Nothing says what to make.",
            "Give one of --entry, --command, --labels, --manual and --from.",
        )
    needed, optional = _FORMS[forms[0]]
    if stray := given - {*forms, *needed, *optional}:
        raise InputError(f"{forms[0]} and {min(stray)} do not go together.", f"Leave out {min(stray)}.")
    if missing := set(needed) - given:
        raise InputError(f"{forms[0]} needs {min(missing)}.", "Add it.")
    if "--commit" in given and "--repo" not in given:
        raise InputError("--commit needs --repo.", "Add it.")


def _advice_on_rows(rows: "list[rk.Case]") -> Iterator[str]:
    is_function, has_public = rows[0].args is not None, any(row.public for row in rows)
    if not has_public:
        yield 'No row has "public": true, so candidates get no example and their self-check has no case.'
    if all(row.public or row.spare for row in rows):
        yield "No row is hidden, so candidates see every case that is scored."
    # A function's public rows can be varied to find examples.
    elif not any(row.spare for row in rows) and not (is_function and has_public):
        yield 'No row has "spare": true, so reviewers cannot be shown an example of a hidden failure.'


def _next_steps(made: "rk.Packet") -> str:
    if (made.path / "TODO.md").exists():
        return "Its TODO.md says what you must still write."
    if made.manifest.is_manual:
        return "Next, write the task in prompt.md, and edit the rubric in packet.toml."
    unsolved = "reference" not in made.solution_names()
    reference = f", write sealed/solutions/reference/{made.manifest.entry.file}" if unsolved else ""
    return f"Next, edit prompt.md{reference}, and run `reviewkit packet check`."


@app.command("try")
def try_(
    packet: PacketArgument,
    source: Annotated[
        str,
        Argument(metavar="SOURCE", help="A file, folder, archive or git URL, or one of its own solutions."),
    ],
) -> None:
    """Grade one submission without a cohort, and show every failure in full, hidden cases included."""
    tried = rk.try_solution(packet, source, quick=False)
    say(str(tried))
    if tried.ruling.verdict == "ungraded":
        raise typer.Exit(1)


@app.command()
def check(
    packet: PacketArgument,
    strength: Annotated[
        bool, Option("--strength", help="Also list small changes to the reference that no case notices.")
    ] = False,
) -> None:
    """Prove a packet against its own solutions."""
    proof = rk.check_packet(packet)
    if proof.solutions:
        say_table(["solution", "fails"], [(each.name, each.failures) for each in proof.solutions])
    for warning in proof.warnings:
        say_notice(f"Warning: {warning}")
    finish(proof.problems)
    say(
        f"{proof.packet} is proved." if proof.solutions else f"{proof.packet} is ready. Only people judge it."
    )
    if strength:
        _say_strength(packet)


def _say_strength(packet: str) -> None:
    try:
        say(str(rk.check_strength(packet)))
    except rk.PacketError as refusal:  # Strength is advice, so even this fails nothing.
        say_notice(f"Warning: {refusal}")

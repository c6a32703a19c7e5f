"""Commands for a packet's author."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import reviewkit as rk
from reviewkit.cli.printing import finish, say, say_table
from reviewkit.errors import InputError

app = typer.Typer(help="List, make and prove packets.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_packets() -> None:
    """List the built-in packets."""
    manifests = [rk.Packet.find(name).manifest for name in rk.builtin_packets()]
    rows = [(each.name, each.runtime, f"{each.pass_mark} of {each.points}", each.title) for each in manifests]
    say_table(["name", "runtime", "pass mark", "title"], rows)


@app.command()
def check(packet: Annotated[str, Argument(help="A built-in packet's name, or a folder.")]) -> None:
    """Prove a packet against its own solutions."""
    proof = rk.check_packet(packet)
    rows = [(each.name, ", ".join(sorted(each.having("fail"))) or "nothing") for each in proof.solutions]
    say_table(["solution", "fails"], rows)
    finish(proof.problems)
    say(f"{proof.packet} is proved.")


@app.command()
def new(
    folder: Annotated[Path, Argument(metavar="DIR")],
    source: Annotated[str | None, Option("--from", metavar="PACKET", help="Copy this packet.")] = None,
    entry: Annotated[str | None, Option(metavar="FILE:FUNCTION", help="The function to grade.")] = None,
    cases: Annotated[Path | None, Option(metavar="FILE", help="Its cases, as JSON Lines.")] = None,
    repo: Annotated[str | None, Option(help="With --from patch-replay: your own repository.")] = None,
    commit: Annotated[str | None, Option(help="With --repo: its commit. By default, HEAD.")] = None,
) -> None:
    """Make a packet from another, or from a function and its cases."""
    if source and not (entry or cases) and (repo or not commit):
        made = (
            rk.fork_for_repository(folder, source, repo, commit) if repo else rk.fork_packet(folder, source)
        )
    elif entry and cases and not (source or repo or commit):
        made = rk.new_packet(folder, entry, cases)
    else:
        raise InputError(
            "Those options do not go together.", "Give --from PACKET, or both --entry and --cases."
        )
    if (made.path / "TODO.md").exists():
        return say(f"Made {folder}. Its TODO.md says what you must still write.")
    unsolved = "reference" not in made.solution_names()
    reference = f", write sealed/solutions/reference/{made.manifest.entry.file}" if unsolved else ""
    return say(f"Made {folder}. Next, edit prompt.md{reference}, and run `reviewkit packet check`.")

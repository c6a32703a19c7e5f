"""Commands that involve a model: agents as candidates, and a model as judge."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import reviewkit as rk
from reviewkit.cli.printing import CohortArgument, finish, say, say_table, show_progress
from reviewkit.errors import InputError

app = typer.Typer()


@app.command()
def bench(
    cohort: CohortArgument,
    subject: Annotated[
        list[str],
        Option(metavar="NAME=COMMAND", help="A shell command, or `ask-model MODEL`. May be repeated."),
    ],
    trials: Annotated[int, Option(min=1, help="How many each subject should have in all.")] = 1,
    timeout: Annotated[int, Option(min=1, help="The most seconds for one trial.")] = 600,
    max_calls: Annotated[int, Option(min=1, help="To the model, for one trial.")] = 100,
    max_tokens: Annotated[int, Option(min=1, help="In and out, for one trial.")] = 2_000_000,
    mount: Annotated[list[Path] | None, Option(help="Show this path, read-only. May be repeated.")] = None,
) -> None:
    """Let agents try the take-home, and grade them as baselines."""
    commands = dict(each.split("=", 1) for each in subject if "=" in each)
    if len(commands) != len(subject):
        raise InputError(
            "Each --subject takes NAME=COMMAND, with a name of its own.",
            "Write it like --subject 'small=ask-model MODEL'.",
        )
    run = rk.bench(
        cohort,
        commands,
        trials=trials,
        seconds=timeout,
        max_calls=max_calls,
        max_tokens=max_tokens,
        mounts=mount or (),
        progress=show_progress,
    )
    rows = []
    for each in run.subjects:
        scores = ", ".join(f"{score:g}" for score in each.summary.scores)
        counts = (len(each.trials), len(each.without_calls), each.cleared, each.within_reach)
        rows.append((each.summary.name, *counts, *each.tokens, each.usage.uncounted, scores))
    if rows:
        counted = ["trials", "made no call", "clear the bar", "could, if marked"]
        say_table(["subject", *counted, "tokens in", "tokens out", "calls not counted", "scores"], rows)
    for each in run.subjects:
        if (lost := each.unstored).calls:
            say(
                f"The tokens of {each.summary.name} include {lost.input_tokens} in and {lost.output_tokens} "
                "out from trials that were excluded or killed."
            )
    say(f"Trials added: {len(run.added)}. Open {run.index}")
    finish(run.problems)


@app.command()
def judge(
    cohort: CohortArgument,
    model: Annotated[str | None, Option(help="Its name at MODEL_BASE_URL. The first run pins it.")] = None,
    max_tokens: Annotated[int | None, Option(min=1, help="For one reply. At first, 2000.")] = None,
    max_characters: Annotated[int | None, Option(min=1, help="Of one submission. At first, 60000.")] = None,
    temperature: Annotated[float | None, Option(min=0, help="At first, the endpoint's own.")] = None,
    rejudge: Annotated[bool, Option("--rejudge", help="Accept a change, and judge everyone again.")] = False,
) -> None:
    """Ask a model to propose marks, for a person to confirm."""
    run = rk.judge(
        cohort,
        model,
        max_tokens=max_tokens,
        max_characters=max_characters,
        temperature=temperature,
        rejudge=rejudge,
        progress=show_progress,
    )
    if rows := [(each.candidate, each.check, each.points, each.text) for each in run.proposals]:
        say_table(["id", "check", "proposed", "why"], rows)
    say(f"Proposals added: {len(rows)}. None counts until a person marks. Open {run.index}")
    finish(run.problems)

"""Commands that add hidden cases to a packet: a model drafts them, and a person freezes them."""

import json
import sys
from collections import Counter
from typing import Annotated

import typer
from typer import Option

import reviewkit as rk
from reviewkit.cli.packet import PacketArgument
from reviewkit.cli.printing import By, say
from reviewkit.errors import InputError

app = typer.Typer()

_ANSWERS = {"y": "yes", "accept": "yes", "n": "no", "reject": "no", "s": "skip", "q": "quit"}


@app.command()
def draft(
    packet: PacketArgument,
    model: Annotated[str, Option(help="Its name at MODEL_BASE_URL.")],
    count: Annotated[int, Option(min=1, help="How many inputs to ask for.")] = 20,
    max_tokens: Annotated[int, Option(min=1, help="For the reply.")] = 8000,
) -> None:
    """Ask a model for new inputs. It is sent only the prompt and the public rows."""
    run = rk.draft_cases(packet, model, count=count, max_tokens=max_tokens)
    for reason, number in run.dropped.items():
        say(f"Dropped {number}: {reason}.")
    next_step = " None counts until it is accepted in `reviewkit packet freeze`." if run.drafts else ""
    say(f"Drafts added: {len(run.drafts)}.{next_step}")


@app.command()
def freeze(packet: PacketArgument, by: By) -> None:
    """Show each draft, and make those that you accept hidden cases."""
    if not by.strip():
        raise InputError("The name is empty.", "Give one, so that the record says who accepted each case.")
    drafts, answers = rk.waiting_drafts(packet), Counter[str]()
    for number, each in enumerate(drafts, start=1):
        case = each.case
        given = ("stdin", case.data["stdin"]) if case.args is None else ("args", case.args)
        say(f"\nDraft {number} of {len(drafts)}, for the check {case.check}")
        for title, value in (given, ("the reference gives", case.expect), ("the model says", each.why)):
            say(f"  {title}: {_spelt_out(value)}")
        if (answer := _ask()) == "quit":
            break
        if answer != "skip":
            (rk.freeze_draft if answer == "yes" else rk.reject_draft)(packet, each, by=by)
        answers[answer] += 1
    waiting = len(drafts) - answers["yes"] - answers["no"]
    say(f"\nFrozen: {answers['yes']}. Rejected: {answers['no']}. Still waiting: {waiting}.")
    if answers["yes"]:
        say("Next, run `reviewkit packet check`. A cohort that has begun keeps its cases.")
    elif not drafts:
        say("`reviewkit packet draft` asks a model for more.")


def _ask() -> str:
    """Nothing is accepted by default, and the end of the input leaves the rest waiting."""
    while True:
        print("Does the prompt call for this answer? [y]es, [n]o, [s]kip, [q]uit: ", end="", flush=True)
        word = (sys.stdin.readline() or "quit").strip().lower()
        if (answer := _ANSWERS.get(word, word)) in _ANSWERS.values():
            return answer


def _spelt_out(value: object) -> str:
    """JSON on one line, in which every character can be seen."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)

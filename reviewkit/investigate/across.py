"""One input, for a whole cohort or from one line of text."""

import contextlib
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from reviewkit.cohort.cohort import Cohort, CohortLike
from reviewkit.cohort.running import sandbox_for
from reviewkit.errors import InputError, ReviewkitError
from reviewkit.files import printable
from reviewkit.grading.running import show_value
from reviewkit.investigate.candidate import open_candidate
from reviewkit.investigate.frames import ReadableFrame
from reviewkit.investigate.runs import Run
from reviewkit.investigate.typed import is_like_requests, json_arguments, parse_requests
from reviewkit.packet.drawing import canonical
from reviewkit.sandbox.limits import usable_cores

_LONGEST = 20_000


def ask_everyone(cohort: CohortLike, *args: Any, **options: Any) -> ReadableFrame:
    """Give one input to every candidate: a function's arguments, a service's requests or a command's words.

    Those with the same `group` agree. Group 1 is the largest, and whoever cannot be run is in none.
    `options` are those of `call`, `send` or `run`, such as `stdin`.
    """
    opened = Cohort.open(cohort)
    is_call = bool(opened.packet.manifest.entry.function)
    args = tuple(json_arguments(args))
    is_send = (
        not is_call and len(args) == 1 and is_like_requests(str(args[0])) and bool(parse_requests(args[0]))
    )
    sandbox_for(opened)  # If nothing can run here, that is said once and not in every row.

    def ask(candidate: str) -> Run | ReviewkitError:
        try:
            them = open_candidate(opened, candidate)
            return (them.call if is_call else them.send if is_send else them.run)(*args, **options)
        except ReviewkitError as error:
            return error

    with ThreadPoolExecutor(usable_cores()) as pool:
        answers = dict(zip(ids := opened.ids(), pool.map(ask, ids), strict=True))
    runs = {candidate: run for candidate, run in answers.items() if isinstance(run, Run)}
    values = {
        candidate: run.value if is_call or is_send else run.stdout.rstrip() for candidate, run in runs.items()
    }
    keys = {
        candidate: canonical([values[candidate], _codes(run), (run.error or "").partition(":")[0]])
        for candidate, run in runs.items()
    }
    sizes = Counter(keys.values())
    groups = {key: number for number, (key, _) in enumerate(sizes.most_common(), start=1)}
    rows = [
        (
            each,
            groups[keys[each]],
            sizes[keys[each]],
            values[each],
            run.status or run.exit_code,
            run.error or "",
        )
        for each, run in sorted(runs.items(), key=lambda pair: groups[keys[pair[0]]])
    ]
    rows += [(each, None, None, None, None, str(answers[each])) for each in ids if each not in runs]  # type: ignore[misc]
    code = "status" if is_send else "exit_code"
    columns = ["id", "group", "group_size", "value", code, "error"]
    frame = ReadableFrame(rows, columns=columns, dtype=object)
    frame = frame.astype(dict.fromkeys(("group", "group_size", code), "Int64"))
    return frame.drop(columns="exit_code") if is_call else frame


def _codes(run: Run) -> list[int | None]:
    return [run.exit_code, *(step.get("status") for step in run.steps if step["kind"] == "request")]


def try_input(cohort: CohortLike, candidate: str, text: str) -> str:
    """Call the function on a JSON list of arguments or, for a packet without one, run a command line.

    What comes back is text, masked as the source is. `open_candidate` gives the same as values.
    """
    them = open_candidate(cohort, candidate)
    if Cohort.open(cohort).packet.manifest.entry.function:
        run = them.call(*_listed(text))
        said = run.error or show_value(run.value)
    else:
        run = them.shell(text)
        written = [f"\nWrote {name}:\n{content}" for name, content in list(run.written.items())[:5]]
        said = run.error or "\n".join(
            [f"Exit code {run.exit_code}.", f"{run.stdout}\n{run.stderr}".strip(), *written]
        )
    return printable(said[:_LONGEST])


def _listed(text: str) -> list[object]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(text), list):
            return arguments
    raise InputError("The input is not a JSON list of arguments.", 'Write it like ["some text"] or [1, 2].')

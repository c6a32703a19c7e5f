"""Playing recorded commands and requests again. An endpoint gives the replies that it gave then."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from reviewkit.extensions import extension
from reviewkit.graders.endpoints import Endpoint, Reply, Request
from reviewkit.graders.submission import Submission
from reviewkit.graders.transcript import (
    CommandStep,
    EndpointStep,
    ModelStep,
    ProgramStep,
    RequestStep,
    ServiceStep,
    Transcript,
    TranscriptStep,
)
from reviewkit.grading.excerpts import map_strings

if TYPE_CHECKING:
    import httpx

    from reviewkit.graders.commands import Copy

_OF_THE_CONNECTION = ("host", "content-length", "transfer-encoding")


def with_last_command(recorded: Transcript, given: CommandStep) -> Transcript:
    """The same steps, with the words, files, variables and input of `given` in the last command."""
    if not (commands := recorded.only(CommandStep)):
        return Transcript([*recorded, given])
    changed = commands[-1].replace(argv=given.argv, env=given.env, files=given.files, stdin=given.stdin)
    return _ending_with(recorded, commands[-1], [changed])


def with_requests(recorded: Transcript, given: ServiceStep, asked: list[RequestStep]) -> Transcript:
    """The same steps, with other requests. The last service also gets the files and variables of `given`."""
    service = recorded.only(ServiceStep)[-1]
    changed = service.replace(env=service.env | given.env, files=service.files | given.files)
    return _ending_with(recorded, service, [changed, *asked])


def _ending_with(recorded: Transcript, old: ProgramStep, new: Sequence[TranscriptStep]) -> Transcript:
    """What scripted endpoints said is kept. The cohort's model has no address, and answers afresh."""
    place = max(place for place, each in enumerate(recorded) if each is old)
    heard = (each for each in recorded[place:] if isinstance(each, EndpointStep | ModelStep) and each.url)
    return Transcript([*recorded[:place], *new, *heard])


def play(submission: Submission, recorded: Transcript) -> None:
    """Make each recorded command and request. What comes back is noted in the submission's journal."""
    programs = recorded.only(ProgramStep)
    endpoints = {url: Endpoint(None) for each in programs for url in each.closed_endpoints}
    endpoints |= {url: _repeating(recorded, url) for each in programs for url in each.endpoints}

    def readdressed(text: str) -> str:
        for url, endpoint in endpoints.items():
            text = text.replace(url, endpoint.url)
        return text

    copy: Copy | None = None
    client: httpx.Client | None = None
    with contextlib.ExitStack() as copies, contextlib.ExitStack() as service:
        for original in recorded:
            step = type(original)(**map_strings(original.model_dump(), readdressed))
            if isinstance(step, RequestStep) and client:
                headers = {
                    name: text
                    for name, text in step.headers.items()
                    if name.lower() not in _OF_THE_CONNECTION
                }
                client.request(step.method, step.path, headers=headers, content=step.body)
            if not (isinstance(step, ProgramStep) and isinstance(original, ProgramStep)):
                continue
            service.close()
            if copy and step.same_copy:
                copy.folder.write(step.files)
            else:
                copy = copies.enter_context(submission.copy(step.files, empty=step.empty))
            reached = [endpoints[url] for url in (*original.endpoints, *original.closed_endpoints)]
            if isinstance(step, CommandStep):
                copy.run(*step.argv, env=step.env, cwd=step.cwd, endpoints=reached, stdin=step.stdin)
            else:
                client = service.enter_context(
                    copy.serve(*step.argv, env=step.env, cwd=step.cwd, endpoints=reached)
                )


def _repeating(recorded: Transcript, url: str) -> Endpoint:
    """Replies go to the same request where there is one, and otherwise in their order."""
    heard = [each for each in recorded.only(EndpointStep) if each.url == url]
    unused = list(heard)
    spare: Iterator[EndpointStep] = itertools.cycle(heard)

    def answer(request: Request) -> Reply:
        if not heard:
            return Reply({"error": "no request was made when this was recorded"}, status=503)
        same = (each for each in unused if (each.path, each.body.encode()) == (request.path, request.body))
        again = (
            each
            for each in reversed(heard)
            if (each.path, each.body.encode()) == (request.path, request.body)
        )
        found = next(same, None) or next(again, None) or (unused[0] if unused else next(spare))
        with contextlib.suppress(ValueError):
            unused.remove(found)
        delay = found.delay if found.status else float("inf")
        return Reply(found.reply, found.status or 200, found.reply_headers, delay)

    is_model = any(each.url == url for each in recorded.only(ModelStep))
    kind: type[Endpoint] = extension("model_endpoint") if is_model else Endpoint
    return kind(answer)

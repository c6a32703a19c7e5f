"""One trial of a subject: running it, and deciding whether what it left says anything of the subject."""

import re
import secrets
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from reviewkit.cohort.candidates import Baseline
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.register import Register
from reviewkit.cohort.trials import NO_CALL, Spending, unstored_usage
from reviewkit.errors import EndpointError, log
from reviewkit.extras.agents.collecting import collect
from reviewkit.extras.agents.scripts import ask_model
from reviewkit.extras.models.client import ModelClient
from reviewkit.extras.models.outages import quoted
from reviewkit.extras.models.relay import Relay
from reviewkit.files import decode, write_atomic
from reviewkit.graders.entry import Entry
from reviewkit.intake.members import Unpacked
from reviewkit.intake.sources import Source
from reviewkit.pins import find_runtime
from reviewkit.prepare.submission import run_setup
from reviewkit.records import Usage
from reviewkit.sandbox.process import Execution
from reviewkit.sandbox.sandbox import Sandbox

BUILT_IN = "ask-model"

_LONGEST_VARIABLE = 120_000  # Linux starts no program with one of 128 KiB.
_MOST_LOST = 0.25
"""The share of a trial's time that the endpoint may waste before an unfinished trial is put down to it."""
_LAST_WORDS = 300


@dataclass(frozen=True, repr=False)
class Trials:
    """What all the trials of one bench share. Use it under the cohort's lock."""

    cohort: Cohort
    sandbox: Sandbox
    client: ModelClient | None
    most_calls: int
    most_tokens: int

    def run(self, baseline: Baseline, name: str, command: str) -> str:
        """Run a trial and store it, giving its id. One that must be excluded raises its cause."""
        cohort, layout, relay = self.cohort, self.cohort.layout, self._relay_for(baseline)
        run, left = self._attempt(command, relay)
        if relay and (fault := _exclusion(run, relay, self.sandbox.limits.run_seconds)):
            transcript = layout.transcripts / f"excluded-{secrets.token_hex(4)}.log"
            write_atomic(transcript, run.output)
            where = f"The subject's output is in {layout.name_of(transcript)}."
            raise EndpointError(fault.cause, f"{fault.next_step} {where}")
        added = Register(cohort).store(
            Source("bench", name),
            replace(left, notes=(*self._how_it_ended(run, relay), *left.notes)),
            baseline.replace(usage=relay.usage if relay else Usage()),
        )
        cohort.store_masks(added.id)
        if relay and relay.usage.calls:
            Spending(unstored=unstored_usage(cohort)).save(layout.spending)
        write_atomic(transcript := layout.transcripts / f"{added.id}.log", run.output)
        if added.warnings:
            log.warning("%s See %s.", " ".join(added.warnings), layout.name_of(transcript))
        return added.id

    def _relay_for(self, baseline: Baseline) -> Relay | None:
        if self.client is None:
            return None
        before = unstored_usage(self.cohort)

        def record(usage: Usage) -> None:
            running = baseline.replace(usage=usage)
            Spending(unstored=before, running=running).save(self.cohort.layout.spending)

        seconds = self.sandbox.limits.run_seconds
        return Relay(self.client, self.most_calls, self.most_tokens, seconds=seconds, on_usage=record)

    def _attempt(self, command: str, relay: Relay | None) -> tuple[Execution, Unpacked]:
        cohort, sandbox = self.cohort, self.sandbox
        prepared = run_setup(cohort.sealed.materials.packet, cohort.settings.runtime_major)
        prompt, entry = cohort.handout["prompt.md"], cohort.packet.manifest.entry
        env = {"REVIEWKIT_ENTRY": _file_to_write(entry)}
        if relay and self.client:
            env |= _model_variables(relay, self.client)
        if len(prompt) <= _LONGEST_VARIABLE:
            env["REVIEWKIT_PROMPT"] = decode(prompt)
        with sandbox.folder(cohort.handout | prepared) as folder:
            folder.add_tool(f"bin/{BUILT_IN}", Path(ask_model.__file__).read_bytes())
            python = shlex.quote(str(find_runtime("python").executable))
            for name in () if sandbox.runtime.interpreter("python") else ("python", "python3"):
                folder.add_tool(f"bin/{name}", f'#!/bin/sh\nexec {python} "$@"\n')
            argv = ["sh", "-c", 'exec sh -c "$1" < "$2"', "sh", command, folder.add_tool("prompt.md", prompt)]
            run = sandbox.run(folder, argv, env=env, services=[relay] if relay else [])
            return run, collect(folder, entry, prepared, cohort.handout)

    def _how_it_ended(self, run: Execution, relay: Relay | None) -> Iterator[str]:
        if run.breach:
            yield f"The subject was stopped at the {run.breach} limit."
        elif not run.succeeded:
            said = self.cohort.redactor("panel").redact(
                (run.stderr.strip() or run.stdout.strip())[-20 * _LAST_WORDS :]
            )
            words = " ".join(said.split())[-_LAST_WORDS:]
            yield f"The subject exited with status {run.exit_code}{f', saying {words!r}' if words else ''}."
        if relay is None:
            return
        if not relay.asked:
            yield NO_CALL
        if relay.waited >= 1:
            yield f"Retries after failures of the endpoint took {relay.waited:.0f} s of its time."
        if relay.rejection:
            yield f"The endpoint rejected its last call, with status {relay.rejection[0]}."
        elif relay.cut_off:
            yield "The model's last reply was cut off at its limit on tokens."
        if relay.usage.uncounted:
            yield f"The tokens of {relay.usage.uncounted} of its calls could not be counted."
        if relay.exhausted:
            yield "The subject used up its budget for the model."


def _exclusion(run: Execution, relay: Relay, seconds: float) -> EndpointError | None:
    """Why the trial would measure the endpoint or the settings, and not the subject."""
    if relay.outage:
        return relay.outage
    if relay.asked and not relay.answered:
        status, body = relay.rejection or (0, b"")
        rejected = f"rejected every call, the last with status {status}: {quoted(decode(body))}"
        return EndpointError(
            f"The model endpoint {rejected if status else 'answered no call'}.",
            "Check the endpoint and the model's name, and run this again.",
        )
    if (lost := max(relay.silence, relay.waited if run.breach == "time" else 0)) > _MOST_LOST * seconds:
        return EndpointError(
            f"The trial ended unfinished, after the model endpoint had kept it waiting for {lost:.0f} s.",
            "Raise --timeout, or try again later.",
        )
    if relay.cut_off and run.exit_code == ask_model.CUT_OFF:
        return EndpointError(
            "The model's reply was cut off at its limit on tokens.",
            f"Give it more, as in `{BUILT_IN} MODEL --max-tokens 32000`.",
        )
    return None


def _file_to_write(entry: Entry) -> str:
    """The entry file, or else a name that one of its patterns takes. Text is what any agent can write."""
    names = ["answer.md", "answer.txt", *(pattern.replace("*", "answer") for pattern in entry.any_of)]
    return next((name for name in names if entry.find([name])), "") if entry.any_of else entry.file


def _model_variables(relay: Relay, client: ModelClient) -> dict[str, str]:
    """The relay under our names and the vendors'. OpenAI's URLs end in the version; Anthropic's do not."""
    path = re.sub(r"/(chat/completions|responses|messages)$", "", client.base_path) or "/v1"
    return {
        "MODEL_API": client.wire,
        "MODEL_BASE_URL": relay.base_url,
        "ANTHROPIC_BASE_URL": relay.url + path.removesuffix("/v1"),
        **dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], relay.url + path),
        **dict.fromkeys(["MODEL_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY"], relay.key),
    }

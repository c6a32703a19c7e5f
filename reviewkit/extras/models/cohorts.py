"""What the core asks of this part: pinning a model, giving runs a line to it, and saying what it may cost."""

import functools
import os
import re
from dataclasses import replace
from typing import get_args

from reviewkit.cohort.cohort import Cohort
from reviewkit.errors import InputError, log
from reviewkit.extras.models.client import ModelClient
from reviewkit.extras.models.pinned import PinnedModel, host_of
from reviewkit.extras.models.recording import RecordedLine, Recorder
from reviewkit.extras.models.store import Shelf, owners_of_damaged, prune_replies
from reviewkit.extras.models.wires import Wire
from reviewkit.files import as_text, decode
from reviewkit.graders.cases import dump_cases
from reviewkit.graders.talks import ModelPin
from reviewkit.leaks import Seal
from reviewkit.packet.manifest import ModelAllowance
from reviewkit.packet.packet import Packet
from reviewkit.records import suggest
from reviewkit.sandbox.sandbox import Sandbox

_PASSAGE = re.compile(r"\w.{39}")


def pin_model(name: str | None, embedding_name: str | None) -> ModelPin:
    """The model of that name at the environment's endpoint."""
    base_url = os.environ.get("MODEL_BASE_URL", "").strip()
    if not (name and base_url):
        raise InputError(
            "This packet gives the work a language model.",
            "Name it with --model, and set MODEL_BASE_URL and MODEL_API_KEY to its endpoint.",
        )
    ModelClient(base_url, "none")  # It refuses an address that could never work.
    pin = _pin(name, embedding_name)
    log.warning(
        "Hidden inputs will be sent to the model's endpoint at %s, in each candidate's prompts. "
        "If the packet has a reference solution, that is run now, and calls it too.",
        pin.host,
    )
    return pin


def with_passing_model(sandbox: Sandbox, packet: Packet) -> Sandbox:
    """For runs outside grading, whose replies are not kept. The environment may name an author's model."""
    assert packet.manifest.model
    pin = packet.model or _pin(os.environ.get("MODEL_NAME", ""), os.environ.get("MODEL_EMBEDDING_NAME"))
    recorder = Recorder(PinnedModel(pin), packet.manifest.model, Shelf(None), Shelf(None))
    return replace(sandbox, offered=RecordedLine(recorder))


def with_recorded_model(sandbox: Sandbox, cohort: Cohort, candidate: str, is_graded: bool) -> Sandbox:
    """Only grading keeps new replies and sees sealed ones. A person's own inputs leave no trace."""
    settings, layout, allowance = cohort.settings, cohort.layout, cohort.packet.manifest.model
    assert settings.model and allowance
    cases = cohort.sealed.example_cases() if is_graded else ()
    passages = functools.cache(lambda: _sealed_passages(cohort))
    recorder = Recorder(
        PinnedModel(settings.model, _ceiling(cohort) if is_graded else None),
        allowance,
        public=Shelf(layout.replies, keeps=is_graded),
        sealed=Shelf(layout.sealed_replies if is_graded else None, keeps=True),
        owner=candidate,
        packets=[settings.packet_pin, *sorted(settings.packets_that_run_alike - {settings.packet_pin})],
        examples={case.model_dump_json() for case in cases},
        is_sealed=lambda request: cohort.seal.holds(request) or passages().holds(request),
        has_hidden_labels=is_graded and bool(cohort.sealed.materials.packet.labels),
    )
    return replace(sandbox, offered=RecordedLine(recorder))


def _sealed_passages(cohort: Cohort) -> Seal:
    """Pieces of the sealed files that a check might give to the work, of which a prompt may hold any part."""
    packet, cases = cohort.packet, [*cohort.public_cases(), *cohort.sealed.example_cases()]
    files = packet.sealed_files
    given = (files[name] for name in files if name != "checks.py" and not name.startswith("solutions/"))
    pieces = (piece for data in given for piece in _PASSAGE.findall(as_text(data) or ""))
    return Seal(pieces, "\n".join([dump_cases(cases), *map(decode, packet.public_files.values())]))


def announce_spending(cohort: Cohort, candidates: int) -> None:
    assert cohort.settings.model
    pin, most = cohort.settings.model, _ceiling(cohort)
    if candidates and os.environ.get("MODEL_BASE_URL"):
        log.warning(
            "This grading may spend at most %s calls and about %s tokens of %s at %s. "
            "Stored replies are free.",
            f"{most.calls * candidates:,}",
            f"{most.tokens * candidates:,}",
            pin.name,
            pin.host,
        )


def forget_replies(cohort: Cohort) -> None:
    prune_replies([cohort.layout.replies, cohort.layout.sealed_replies])


def reply_problems(cohort: Cohort) -> list[str]:
    layout = cohort.layout
    folders = [layout.sealed_replies, layout.replies] if cohort.has_sealed else [layout.replies]
    return [
        f"{owner}: a stored reply of the model is missing or was edited. Restore it from a backup."
        for owner in sorted(owners_of_damaged(folders))
    ]


def _ceiling(cohort: Cohort) -> ModelAllowance:
    """For one candidate in one grading: a run for each case, for each example, and for two starts."""
    allowance, sealed = cohort.packet.manifest.model, cohort.sealed
    assert allowance
    runs = len(sealed.materials.cases) + len(sealed.example_cases()) + 2
    return ModelAllowance(calls=runs * allowance.calls, tokens=runs * allowance.tokens)


def _pin(name: str, embedding_name: str | None) -> ModelPin:
    apis = [each.strip() for each in (os.environ.get("MODEL_API") or "chat").split(",")]
    for api in apis:
        if api not in get_args(Wire):
            raise InputError(f"MODEL_API holds {api!r}, which is not known.", suggest(api, get_args(Wire)))
    host = host_of(os.environ.get("MODEL_BASE_URL", "").strip())
    return ModelPin(name=name, embedding_name=embedding_name, apis=apis, host=host)

"""Starting a cohort: freezing a packet, drawing its cases and proving them on the reference."""

import secrets
from pathlib import Path
from typing import Any, get_args

from reviewkit.authoring.proof import prove_reference
from reviewkit.cohort.cohort import Cohort, CohortLike, public_pin
from reviewkit.cohort.layout import GIT_FILES, Layout
from reviewkit.cohort.running import store_prepared
from reviewkit.cohort.sealed import SECRET_BYTES
from reviewkit.cohort.settings import CheckRecord, MarkRule, Settings
from reviewkit.cohort.templates import install_templates
from reviewkit.errors import InputError, log
from reviewkit.extensions import extension
from reviewkit.files import StrPath, remove, write_atomic, write_tree
from reviewkit.graders.cases import Case, dump_cases
from reviewkit.graders.talks import ModelPin
from reviewkit.grading.example_pool import example_cases
from reviewkit.packet.exposure import exposures
from reviewkit.packet.handouts import write_handout
from reviewkit.packet.packet import REFERENCE, Packet
from reviewkit.pins import digest_bytes
from reviewkit.prepare.dependencies.store import digest_packages
from reviewkit.prepare.images import WHAT_A_BUILD_CAN_REACH
from reviewkit.prepare.packages import install_packages, packages_of
from reviewkit.prepare.sandboxes import make_sandbox, prove_tools
from reviewkit.records import suggest
from reviewkit.sandbox.limits import Isolation
from reviewkit.sandbox.sandbox import Sandbox


def init(
    path: StrPath,
    packet: StrPath | Packet,
    *,
    marks_needed: int = 1,
    isolation: Isolation | None = None,
    quick_limits: bool = False,
    mark_rule: MarkRule = "agree",
    model: str | None = None,
    embedding_model: str | None = None,
) -> Cohort:
    """Start a cohort in a new or empty folder, with hidden cases drawn from a new secret.

    For a packet with `[model]`, `model` names the one at MODEL_BASE_URL that answers every candidate.
    """
    path, packet = Path(path).resolve(), Packet.find(packet)
    layout = Layout(path)
    if layout.settings.exists():
        raise InputError(f"{path} is a cohort already.", "Add to it, or choose a new folder.")
    # cohort.toml is written last. Until then, this file says that the folder holds only our own work.
    unfinished = layout.unfinished_init
    if path.is_file() or (path.is_dir() and any(path.iterdir()) and not unfinished.exists()):
        raise InputError(f"{path} already exists, and is not empty.", "Choose a new folder.")
    if marks_needed < 1:
        raise InputError("A manual check needs at least one mark.", "Ask for 1 or 2.")
    if mark_rule not in get_args(MarkRule):
        raise InputError(f"There is no mark rule {mark_rule!r}.", suggest(mark_rule, get_args(MarkRule)))
    if (model or embedding_model) and not packet.manifest.model:
        raise InputError("This packet gives the work no model.", "Add [model] to it, or leave out --model.")
    pinned = extension("models").pin_model(model, embedding_model) if packet.manifest.model else None
    existed = path.exists()
    write_tree(path, {unfinished.name: ""})
    own = [layout.sealed, layout.templates, *layout.frozen(), *(path / name for name in GIT_FILES)]
    try:
        for place in own:
            remove(place)
        install_templates(layout)
        secret = secrets.token_bytes(SECRET_BYTES)
        pins = freeze(packet, secret, layout, isolation, pinned)
        write_atomic(layout.secret, secret.hex())
        options = {"marks_needed": marks_needed, "mark_rule": mark_rule, "quick_limits": quick_limits}
        settings = Settings(**pins | options, isolation=isolation, model=pinned)
        for folder in (layout.replies, layout.sealed_replies) if pinned else ():
            folder.mkdir(exist_ok=True)
        for folder in (layout.submissions, layout.results, layout.notebooks, layout.reviews, layout.reports):
            folder.mkdir(exist_ok=True)
        settings.save(layout.settings)
    except BaseException:
        for place in own:
            remove(place)
        raise
    finally:
        remove(unfinished)
        if not existed and not any(path.iterdir()):
            path.rmdir()
    store_prepared(cohort := Cohort(path))
    return cohort


def freeze(
    packet: Packet, secret: bytes, layout: Layout, isolation: Isolation | None, model: ModelPin | None
) -> dict[str, Any]:
    """Write out a packet and its draw, if its reference passes. Returns its part of the settings."""
    if packet.manifest.model and not model:
        raise InputError("That packet needs a model, and this cohort has none.", "Start a new cohort for it.")
    packet = Packet(packet.path, packet.sealed_path, model) if model else packet
    layout.sealed.mkdir(mode=0o700, parents=True)
    write_tree(layout.sealed_packet, packet.sealed_files)
    write_tree(layout.packet, packet.public_files)
    sandbox = _set_up(packet, layout, isolation) if packet.manifest.runs_code else None
    cases = packet.draw(secret, sandbox)
    case_file, public_file = dump_cases(cases), dump_cases(case for case in cases if case.public)
    write_atomic(layout.cases, case_file)
    write_atomic(layout.public_cases, public_file)

    frozen = Packet(layout.packet, layout.sealed_packet, model)
    if sandbox and (unproved := prove_reference(frozen, sandbox, secret, cases)):
        log.warning("With this model, nothing shows that these can be passed: %s", unproved)
    if example_file := dump_cases(example_cases(frozen, secret, sandbox) if sandbox else []):
        write_atomic(layout.example_cases, example_file)
    _warn_of_weaknesses(packet, cases, sandbox)
    definitions = packet.definitions(sandbox)
    return {
        "packet": packet.manifest.name,
        "packet_pin": frozen.digest,
        "manifest_pin": digest_bytes(layout.manifest.read_bytes()),
        "public_pin": public_pin(frozen.public_files, public_file.encode()),
        "case_file_pin": digest_bytes(case_file.encode()),
        "packages_pin": digest_packages(sandbox.packages) if sandbox and sandbox.packages else None,
        "examples_pin": digest_bytes(example_file.encode()) if example_file else None,
        "language": sandbox.runtime.language if sandbox else None,
        "runtime_major": sandbox.runtime.major if sandbox else "",
        "tools": {name: tool.version for name, tool in sandbox.tools.items()} if sandbox else {},
        "checks": {
            check.id: CheckRecord(
                claim=packet.claim(check),
                definition=definitions[check.id],
                hidden=[case.id for case in cases if case.check == check.id and not case.public],
                kinds={case.id: case.kind for case in cases if case.check == check.id and case.kind},
            )
            for check in packet.manifest.checks
        },
    }


def _set_up(packet: Packet, layout: Layout, isolation: Isolation | None) -> Sandbox:
    """Install the packet's packages, and find its runtime, its tools and a sandbox."""
    packages = layout.packages if packages_of(packet) or packet.manifest.runtime.models else None
    sandbox = make_sandbox(packet, packages, (layout.root, packet.path), isolation)
    prove_tools(sandbox)
    if packages:
        install_packages(packet, packages)
    return sandbox


def _warn_of_weaknesses(packet: Packet, cases: list[Case], sandbox: Sandbox | None) -> None:
    name = packet.manifest.name
    if packet.manifest.runtime.dockerfile:
        log.warning(WHAT_A_BUILD_CAN_REACH)
    if not packet.manifest.is_manual and REFERENCE not in packet.solution_names():
        log.warning("%s has no reference solution, so nothing shows that it can be passed.", name)
    for exposure in exposures(packet, cases):
        log.warning("The hand-out gives something away: %s", exposure)
    if not all(case.public for case in cases) and not packet.varies(sandbox):
        log.warning(
            "The hidden rows of %s do not depend on the secret, so every cohort gets the same ones. "
            "To vary them, set `sample` in packet.toml, or make them with the rng that `draw` is given.",
            name,
        )
    if packet.hidden_tables and all(case.public for case in cases):
        log.warning(
            "The hidden labels of %s do not depend on the secret, so every cohort is scored on the same "
            "ones. Replace the test set from time to time.",
            name,
        )


def handout(cohort: CohortLike, out: StrPath) -> Path:
    """Write what candidates are sent, as a folder or, if `out` ends in `.zip`, an archive."""
    write_handout(Cohort.open(cohort).handout, Path(out))
    return Path(out)

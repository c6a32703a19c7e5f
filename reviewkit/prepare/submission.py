"""`prepare`: files in, and a submission that is ready to run out."""

import atexit
import contextlib
import functools
import hmac
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from reviewkit.errors import PacketError, ReviewkitError, SandboxError
from reviewkit.files import Tree, read_tree, remove, write_tree
from reviewkit.graders import suites
from reviewkit.graders.commands import Build
from reviewkit.graders.entry import Override
from reviewkit.graders.journal import Journal
from reviewkit.graders.submission import Submission
from reviewkit.packet.packet import REFERENCE, Packet
from reviewkit.pins import digest_json, digest_tree
from reviewkit.prepare.building import build
from reviewkit.prepare.dependencies.store import Dependencies, digest_packages, resolve_dependencies
from reviewkit.prepare.entries import Located, locate
from reviewkit.prepare.images import ImageNotBuilt, NoBuilderError, image_for
from reviewkit.prepare.sandboxes import packet_sandbox
from reviewkit.prepare.starting.project import as_the_work, without_sample_input
from reviewkit.records import Record
from reviewkit.sandbox.sandbox import Sandbox
from reviewkit.sandbox.scratch import scratch_folder

_NO_COMMAND = "Its Dockerfile has no CMD or ENTRYPOINT that starts the work."


class CannotRunError(ReviewkitError):
    """A submission cannot be run here, for a reason that says nothing of its quality."""


class FailingReference(PacketError):
    """The reference solution could not be run, or failed, while a suite listed its tests."""


@dataclass(frozen=True)
class Stores:
    """Where what is slow to make is kept."""

    dependencies: Path
    images: Path
    fetch: bool = True
    """Whether to install or build what is not there. That is the only step with a network."""
    build: Path | None = None
    """This submission's own folder."""
    keeps_build: bool = False
    packages_pin: str | None = None
    failures: dict[str, Dependencies] = field(default_factory=dict)
    """Installs that failed, and are not tried again."""


@functools.cache
def passing_stores() -> Stores:
    """Stores that last until this process ends, since an author runs the same work many times."""
    cleanup = contextlib.ExitStack()
    atexit.register(cleanup.close)
    folder = cleanup.enter_context(scratch_folder())
    return Stores(folder / "dependencies", folder / "images")


def prepare(
    packet: Packet,
    sandbox: Sandbox,
    files: Tree,
    *,
    seed: bytes = b"",
    override: Override | None = None,
    stores: Stores | None = None,
    prepared: Tree | None = None,
) -> Submission:
    """Find the work, give it its dependencies or its image, and build it.

    What stands in the way is kept on the submission, and holds up only the checks that run code. Hash seeds
    are derived from `seed`. The packet's `setup` is run unless what it `prepared` is given.
    """
    major, stores = sandbox.runtime.major, stores or passing_stores()
    handout = packet.handout(major)
    located = locate(packet.manifest, handout, files, override or Override())
    partial = frozenset(check.id for check in packet.manifest.checks if check.credit == "share")
    submission = Submission(
        located.files,
        located.entry,
        sandbox,
        handout=handout,
        logs={name: data for name, data in files.items() if name not in located.files},
        prepared=run_setup(packet, major) if prepared is None else prepared,
        start=located.start,
        no_start=located.no_start,
        journal=Journal(hmac.digest(seed, b"hash seeds", "sha256"), partial),
    )
    try:
        submission.sandbox, submission.caveat = provide(packet, located, sandbox, stores)
    except (CannotRunError, NoBuilderError, SandboxError) as error:
        submission.obstacle = str(error)
        return submission
    except ImageNotBuilt as failure:
        submission.built = Build(False, failure.log, Path())
        return submission
    if image := submission.sandbox.image:
        line = as_the_work(without_sample_input(shlex.join(image.command)))
        command = located.entry.command or shlex.split(line)
        submission.entry = located.entry.replace(command=command)
        submission.no_start = "" if submission.entry.command else _NO_COMMAND
    elif located.entry.build:
        submission.built = _build_once(replace(submission.sandbox, offered=None), located, handout, stores)
    return submission


def prepare_reference(packet: Packet, sandbox: Sandbox) -> Submission:
    """The packet's reference solution or, if it has none, its hand-out."""
    major = sandbox.runtime.major
    has_one = REFERENCE in packet.solution_names()
    submission = prepare(
        packet, sandbox, packet.solution(REFERENCE, major) if has_one else packet.handout(major)
    )
    if submission.obstacle:
        raise PacketError("The reference solution cannot be run.", submission.obstacle)
    return submission


def provide(packet: Packet, located: Located, sandbox: Sandbox, stores: Stores) -> tuple[Sandbox, str]:
    """The sandbox with the work's image or its dependencies from the stores, and any caveat on them."""
    if located.start and located.start.is_image:
        files, handout = located.files, packet.handout(sandbox.runtime.major)
        image = image_for(files, located.start.source, stores.images, build=stores.fetch, handout=handout)
        if image is None:
            raise CannotRunError("Its image is not in this copy of the cohort.", "Run it on the lead's copy.")
        return sandbox.with_image(image), ""
    if packet.manifest.runtime.dependencies != "submission" or located.no_start:
        return sandbox, ""
    found = resolve_dependencies(
        located.files,
        sandbox.runtime,
        stores.dependencies,
        entry=located.start.source if located.start else located.entry.find(located.files),
        folder=located.start.folder if located.start else "",
        fetch=stores.fetch,
        packages=sandbox.packages,
        failures=stores.failures,
    )
    if found.cause:
        raise CannotRunError(found.cause, found.next_step)
    return sandbox.with_dependencies(found.path), found.caveat


def run_setup(packet: Packet, major: str) -> Tree:
    """What the packet's `setup` adds to a fresh hand-out. It never sees a candidate's files."""
    setup = packet.checks.function("setup")
    if setup is None:
        return {}
    handout = packet.handout(major)
    with scratch_folder() as folder:
        write_tree(folder, handout)
        try:
            setup(folder)
        except Exception as error:
            raise packet.checks.blame(error, "failed in setup") from None
        return {name: data for name, data in read_tree(folder).items() if handout.get(name) != data}


class _KeptBuild(Record):
    inputs: str
    digest: str
    """Of what the build left, so that a damaged one is made again."""
    output: str


def _build_once(sandbox: Sandbox, located: Located, handout: Tree, stores: Stores) -> Build:
    """The stored build, if it is of these inputs. A failed one is not kept, so it is tried afresh."""
    files, entry = located.files, located.entry
    if stores.build is None:
        return build(sandbox, files, handout, entry)
    work, record = stores.build / "work", stores.build / "build.json"
    inputs = digest_json(
        [
            [digest_tree(files), entry.build, sandbox.limits.model_dump()],
            [str(sandbox.runtime), sandbox.isolation, [*map(str, sandbox.tools.values())]],
            [stores.packages_pin, sandbox.dependencies and sandbox.dependencies.name],
        ]
    )
    kept = _KeptBuild.load_if_whole(record)
    if kept and kept.inputs == inputs and kept.digest == digest_packages(work):
        return Build(True, kept.output, work)
    if not stores.keeps_build:
        return build(sandbox, files, handout, entry)
    remove(stores.build)
    built = build(sandbox, files, handout, entry, work)
    if built.ok:
        _KeptBuild(inputs=inputs, digest=digest_packages(work), output=built.output).save(record)
    return built


@contextlib.contextmanager
def reference_for_suites(packet: Packet, sandbox: Sandbox | None) -> Iterator[None]:
    """While cases are drawn, offer a suite the reference solution to list its tests on."""
    with contextlib.ExitStack() as cleanup:

        @functools.cache
        def reference() -> Submission:
            box = sandbox or cleanup.enter_context(packet_sandbox(packet))
            return prepare_reference(packet, box.limited(**dict(packet.limits())))  # Never the quick ones.

        cleanup.callback(suites.REFERENCE.reset, suites.REFERENCE.set(reference))
        try:
            yield
        except PacketError as error:
            if reference.cache_info().misses:
                raise FailingReference(error.cause, error.next_step) from None
            raise

"""Starting a cohort: freezing a packet, drawing its cases and proving them on the reference."""

import secrets
from pathlib import Path
from typing import Any

from reviewkit.cohort.cohort import Cohort, CohortLike, log, public_pin
from reviewkit.cohort.settings import CheckRecord, Settings
from reviewkit.errors import InputError, PacketError
from reviewkit.files import PARTIAL, StrPath, bundled, read_tree, remove, write_atomic, write_tree
from reviewkit.graders.cases import dump_cases
from reviewkit.packet.packages import digest_packages, install_packages
from reviewkit.packet.packet import REFERENCE, Packet, write_handout
from reviewkit.packet.proof import exposures, grade_files
from reviewkit.pins import digest_bytes
from reviewkit.sandbox.backend import Isolation
from reviewkit.sandbox.sandbox import Sandbox

_TEMPLATES = ("grade_candidate", "cohort_report", "workbench", "panel")


def init(
    path: StrPath,
    packet: StrPath | Packet,
    *,
    marks_needed: int = 1,
    isolation: Isolation | None = None,
    quick_limits: bool = False,
) -> Cohort:
    """Start a cohort in a new or empty folder, with hidden cases drawn from a new secret."""
    path, packet = Path(path).resolve(), Packet.find(packet)
    if (path / "cohort.toml").exists():
        raise InputError(f"{path} is a cohort already.", "Add to it, or choose a new folder.")
    # cohort.toml is written last, and until then this says that the folder holds only our own work.
    unfinished = path / f"{PARTIAL}init"
    if path.is_file() or (path.is_dir() and any(path.iterdir()) and not unfinished.exists()):
        raise InputError(f"{path} already exists, and is not empty.", "Choose a new folder.")
    if marks_needed < 1:
        raise InputError("A manual check needs at least one mark.", "Ask for 1 or 2.")
    existed = path.exists()
    write_tree(path, {unfinished.name: ""})
    own = ("sealed", "packet", "packages", "templates", "public-cases.jsonl")
    try:
        for name in own:
            remove(path / name)
        secret = secrets.token_bytes(32)
        pins = freeze(packet, secret, path, isolation)
        write_atomic(path / "sealed/secret", secret.hex())
        notebooks = read_tree(bundled("notebooks"))
        write_tree(
            path / "templates", {name: notebooks[name] for name in notebooks if Path(name).stem in _TEMPLATES}
        )
        settings = Settings(**pins, marks_needed=marks_needed, isolation=isolation, quick_limits=quick_limits)
        for name in ("submissions", "results", "notebooks", "reviews", "reports"):
            (path / name).mkdir(exist_ok=True)
        settings.save(path / "cohort.toml")
    except BaseException:
        for name in own:
            remove(path / name)
        raise
    finally:
        remove(unfinished)
        if not existed and not any(path.iterdir()):
            path.rmdir()
    return Cohort(path)


def freeze(packet: Packet, secret: bytes, root: Path, isolation: Isolation | None) -> dict[str, Any]:
    """Write a packet and its draw below `root`, if its reference passes. Returns its part of the settings."""
    runtime, cases = packet.runtime(), packet.draw(secret)
    case_file, public_file = dump_cases(cases), dump_cases(case for case in cases if case.public)
    (root / "sealed").mkdir(mode=0o700, parents=True)
    write_tree(root / "sealed/packet", packet.sealed_files)
    write_tree(root / "packet", packet.public_files)
    write_atomic(root / "sealed/cases.jsonl", case_file)
    write_atomic(root / "public-cases.jsonl", public_file)
    packages = root / "packages" if packet.manifest.runtime.packages else None
    if packages:
        install_packages(packet, packages)

    frozen = Packet(root / "packet", root / "sealed/packet")
    if REFERENCE in packet.solution_names():
        sandbox = Sandbox.find(runtime, isolation).configured(packet.limits(), (root, packet.path), packages)
        tried = grade_files(frozen, sandbox, REFERENCE, packet.solution(REFERENCE, runtime.major), cases)
        if wrong := tried.having("fail") | tried.having("error"):
            raise PacketError(
                f"The reference solution does not pass this draw: {tried.describe(wrong)}.",
                "Run `reviewkit packet check`, and correct the packet.",
            )
    else:
        log.warning(
            "%s has no reference solution, so nothing shows that it can be passed.", packet.manifest.name
        )

    for exposure in exposures(packet, cases):
        log.warning("The hand-out gives something away: %s", exposure)

    definitions = packet.definitions()
    return {
        "packet": packet.manifest.name,
        "packet_pin": frozen.digest,
        "manifest_pin": digest_bytes(frozen.public_files["packet.toml"]),
        "public_pin": public_pin(frozen.public_files, public_file.encode()),
        "case_file_pin": digest_bytes(case_file.encode()),
        "packages_pin": digest_packages(packages) if packages else None,
        "language": runtime.language,
        "runtime_major": runtime.major,
        "checks": {
            check.id: CheckRecord(
                claim=packet.claim(check),
                definition=definitions[check.id],
                hidden=[case.id for case in cases if case.check == check.id and not case.public],
            )
            for check in packet.manifest.checks
        },
    }


def handout(cohort: CohortLike, out: StrPath) -> Path:
    """Write what candidates are sent, as a folder or, if `out` ends in `.zip`, an archive."""
    write_handout(Cohort.open(cohort).handout, Path(out))
    return Path(out)

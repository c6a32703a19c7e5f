"""`demo`: a cohort for each built-in packet, in which the packet's own solutions are the candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from reviewkit.batch.publish import report
from reviewkit.batch.run import GradeRun, Progress, grade_cohort
from reviewkit.cohort.cohort import Cohort
from reviewkit.cohort.creation import init
from reviewkit.cohort.layout import Layout
from reviewkit.cohort.register import Register
from reviewkit.cohort.reviews.recording import mark
from reviewkit.errors import PinError, log
from reviewkit.files import StrPath, Tree
from reviewkit.intake.sources import Source, Unpacked
from reviewkit.packet.packet import REFERENCE, Packet, builtin_packets

_SAMPLE = "A sample, made up for the demo."


@dataclass(frozen=True)
class Demo:
    """The cohorts that `demo` made, and the packets that cannot run here."""

    runs: dict[Path, GradeRun]
    """By cohort. The first is the one to open, and shows the comparison."""
    skipped: list[str]


def demo(folder: StrPath, packets: Sequence[str] = (), progress: Progress | None = None) -> Demo:
    """Build and grade the demo below `folder`. Running it again only brings it up to date."""
    usable, skipped = [], []
    for packet in map(Packet.find, packets or builtin_packets()):
        try:
            packet.runtime()
            usable.append(packet)
        except PinError as error:
            skipped.append(f"{packet.manifest.name} is skipped. {error}")
    usable.sort(key=lambda packet: -len(packet.solution_names()))
    if not usable:
        return Demo({}, skipped)
    plans = {Path(folder, each.manifest.name): (each, _sample(each, 4)) for each in usable}
    first = next(iter(plans))
    second = first.with_name(f"{first.name}-autumn")
    plans |= {first: (usable[0], _sample(usable[0], 12)), second: (usable[0], _sample(usable[0], 6))}

    runs = {}
    for path in [second, *(path for path in plans if path != second)]:
        log.info("Grading %s", path.name)
        _fill(path, *plans[path])
        runs[path] = grade_cohort(path, progress=progress)
    report(first, compare=[second])
    return Demo({path: runs[path] for path in plans}, skipped)


def _sample(packet: Packet, size: int) -> list[str]:
    """The reference and a few solutions that go wrong in different ways, so that the demo stays short."""
    by_failures: dict[tuple[str, ...], str] = {}
    for name in packet.solution_names():
        by_failures.setdefault(tuple(packet.manifest.known_bad.get(name, ())), name)
    return [by_failures[failures] for failures in sorted(by_failures, key=len)][:size]


def _sample_files(packet: Packet, name: str, major: str) -> Tree:
    """One comes with a real log of Claude Code, which was run against a scripted model."""
    files = packet.solution(name, major)
    if (packet.manifest.name, name) == ("tool-call-checker", REFERENCE):
        files["agent-logs/session.jsonl"] = Path(__file__).with_name("demo_log.jsonl").read_bytes()
    return dict(sorted(files.items()))


def _fill(path: Path, packet: Packet, names: list[str]) -> None:
    cohort = Cohort(path) if Layout(path).settings.exists() else init(path, packet)
    with cohort.locked() as opened:
        register, major = Register(opened), opened.settings.runtime_major
        added = [
            register.store(Source(name, name), Unpacked(_sample_files(packet, name, major), ()))
            for name in names
        ]
    # Two sample reviewers agree on the first candidate and differ on the second.
    for index, candidate in enumerate(each for each in added[:2] if each.change == "new candidate"):
        for check in (check for check in packet.manifest.checks if check.manual):
            mark(path, candidate.id, check.id, check.points, by="Sample reviewer A", note=_SAMPLE)
            mark(
                path,
                candidate.id,
                check.id,
                0 if index else check.points,
                by="Sample reviewer B",
                note=_SAMPLE,
            )

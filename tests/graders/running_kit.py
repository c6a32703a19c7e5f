"""Packets made in one call, and graded without a cohort."""

from dataclasses import dataclass

from helpers import write

import reviewkit as rk
from reviewkit.grading.blame import open_question
from reviewkit.grading.outcome import conclude
from reviewkit.grading.running import run_checks
from reviewkit.prepare.submission import prepare

PRELUDE = "from reviewkit import *\n\n\ndef draw(rng):\n    return []\n\n\n"


def make_packet(folder, checks, code="", *, language="python", entry="", runtime="", limits="", rubric=None):
    """`checks` are ids. One that `code` does not define compares function rows."""
    entry = entry or f'file = "solution.{"js" if language == "node" else "py"}"\nfunction = "f"'
    rows = "".join(
        f'[[check]]\nid = "{each}"\npoints = 1\n{(rubric or {}).get(each, "")}\n' for each in checks
    )
    manifest = (
        f'format = 2\nname = "small"\npass_mark = 1\n[runtime]\nlanguage = "{language}"\n{runtime}\n'
        f"[entry]\n{entry}\n[limits]\n{limits}\n{rows}"
    )
    plain = "".join(f"def {each}(submission, case):\n    submission.expect(case)\n\n\n" for each in checks)
    files = {"packet.toml": manifest, "prompt.md": "Do it.\n", "sealed/checks.py": PRELUDE + plain + code}
    return rk.Packet(write(folder, files))


def sandbox_of(packet, packages=None, isolation=None):
    return rk.Sandbox.find(packet.runtime(), isolation).configured(packet.limits(), [packet.path], packages)


def as_tree(files):
    return {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}


def row(check, args, expect, **more):
    return rk.Case(check=check, args=args, expect=expect, **more)


@dataclass
class Graded:
    run: object
    checks: dict
    starts: int

    @property
    def statuses(self):
        return {check: status for check, (status, _) in self.checks.items()}

    @property
    def outcomes(self):
        return self.run.outcomes

    def reason(self, check):
        return self.checks[check][1]


def grade(packet, files, cases, *, sandbox=None, seed=b""):
    """Try some cases, and count the sandboxes that it took."""
    runs = []
    sandbox = (sandbox or sandbox_of(packet)).observed(runs.append)
    cases = [case.replace(id=f"h-{number}") for number, case in enumerate(cases)]
    files = {packet.manifest.entry.file: files} if isinstance(files, str | bytes) else files
    run = run_checks(packet, prepare(packet, sandbox, as_tree(files), seed=seed).for_cases(cases))
    tried = [check for check in packet.manifest.checks if any(case.check == check.id for case in cases)]
    checks, starts = {check.id: conclude(check, run.outcomes) for check in tried}, len(runs)
    if question := open_question(packet.manifest, [run], is_proof=True):
        checks |= dict.fromkeys(question.checks, ("error", question.cause))
    return Graded(run, checks, starts)

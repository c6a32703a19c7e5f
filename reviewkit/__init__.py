"""Grade take-home submissions against sealed cases, one notebook a candidate."""

import importlib
from typing import TYPE_CHECKING

from reviewkit.version import __version__

if TYPE_CHECKING:
    from reviewkit.cohort.cohort import Cohort
    from reviewkit.cohort.creation import handout, init
    from reviewkit.cohort.intake import Intake, add, choose
    from reviewkit.cohort.results import Result
    from reviewkit.cohort.reviews import adjudicate, decide, mark, note, recommend
    from reviewkit.cohort.roster import read_roster
    from reviewkit.cohort.sources import IntakeLimits, Source, unpack
    from reviewkit.cohort.standings import Standing, standing, standings
    from reviewkit.errors import (
        EndpointError,
        InputError,
        PacketError,
        PinError,
        ReviewkitError,
        SandboxError,
        SealError,
    )
    from reviewkit.files import read_tree, write_tree
    from reviewkit.graders.cases import Case, read_cases, same_json
    from reviewkit.graders.commands import CommandRun, Copy
    from reviewkit.graders.endpoints import Endpoint, Reply, Request
    from reviewkit.graders.findings import Evidence, Failure, Lead, Note, Unobserved, require
    from reviewkit.graders.models import ModelClient, Usage
    from reviewkit.graders.oracles import Leaks, find_leaks
    from reviewkit.graders.relay import Relay
    from reviewkit.graders.replay import Replay, replay_trace
    from reviewkit.graders.runners import SuiteRun, run_tests
    from reviewkit.graders.submission import Submission
    from reviewkit.graders.suites import Suite
    from reviewkit.graders.traces import load_trace
    from reviewkit.graders.trees import compare_trees, diff_trees
    from reviewkit.graders.versions import range_admits
    from reviewkit.hosted import Pin, pin
    from reviewkit.packet.packet import Packet, builtin_packets
    from reviewkit.packet.proof import Proof, check_packet, try_solution
    from reviewkit.packet.rubric import Ruling
    from reviewkit.packet.scaffold import fork_packet, new_packet
    from reviewkit.pins import Runtime, digest_bytes, digest_tree, find_runtime
    from reviewkit.reports.export import export
    from reviewkit.reports.pages import feedback
    from reviewkit.reports.rendering import View
    from reviewkit.reports.statistics import Rate, krippendorff_alpha
    from reviewkit.reports.tables import load_cases, load_checks, load_reviews, load_scores
    from reviewkit.reports.views import CohortViews, compare
    from reviewkit.sandbox.limits import Limits
    from reviewkit.sandbox.sandbox import Sandbox
    from reviewkit.seal import Seal, find_credentials, find_markers, marker, planted_key
    from reviewkit.widgets.panel import Panel
    from reviewkit.widgets.servers import serve_lab, serve_panel
    from reviewkit.widgets.workbench import Workbench
    from reviewkit.workflows.amend import Amended, adopt, void
    from reviewkit.workflows.bench import BenchRun, bench
    from reviewkit.workflows.demo import demo
    from reviewkit.workflows.doctor import doctor
    from reviewkit.workflows.explain import explain
    from reviewkit.workflows.forget import forget
    from reviewkit.workflows.grade import GradeRun, grade
    from reviewkit.workflows.grading import Grading
    from reviewkit.workflows.judge import JudgeRun, judge
    from reviewkit.workflows.live import pin_hosted
    from reviewkit.workflows.publish import report
    from reviewkit.workflows.repoint import fork_for_repository
    from reviewkit.workflows.tryout import try_input
    from reviewkit.workflows.verify import verify

__all__ = [
    "Amended",
    "BenchRun",
    "Case",
    "Cohort",
    "CohortViews",
    "CommandRun",
    "Copy",
    "Endpoint",
    "EndpointError",
    "Evidence",
    "Failure",
    "GradeRun",
    "Grading",
    "InputError",
    "Intake",
    "IntakeLimits",
    "JudgeRun",
    "Lead",
    "Leaks",
    "Limits",
    "ModelClient",
    "Note",
    "Packet",
    "PacketError",
    "Panel",
    "Pin",
    "PinError",
    "Proof",
    "Rate",
    "Relay",
    "Replay",
    "Reply",
    "Request",
    "Result",
    "ReviewkitError",
    "Ruling",
    "Runtime",
    "Sandbox",
    "SandboxError",
    "Seal",
    "SealError",
    "Source",
    "Standing",
    "Submission",
    "Suite",
    "SuiteRun",
    "Unobserved",
    "Usage",
    "View",
    "Workbench",
    "__version__",
    "add",
    "adjudicate",
    "adopt",
    "bench",
    "builtin_packets",
    "check_packet",
    "choose",
    "compare",
    "compare_trees",
    "decide",
    "demo",
    "diff_trees",
    "digest_bytes",
    "digest_tree",
    "doctor",
    "explain",
    "export",
    "feedback",
    "find_credentials",
    "find_leaks",
    "find_markers",
    "find_runtime",
    "forget",
    "fork_for_repository",
    "fork_packet",
    "grade",
    "handout",
    "init",
    "judge",
    "krippendorff_alpha",
    "load_cases",
    "load_checks",
    "load_reviews",
    "load_scores",
    "load_trace",
    "mark",
    "marker",
    "new_packet",
    "note",
    "pin",
    "pin_hosted",
    "planted_key",
    "range_admits",
    "read_cases",
    "read_roster",
    "read_tree",
    "recommend",
    "replay_trace",
    "report",
    "require",
    "run_tests",
    "same_json",
    "serve_lab",
    "serve_panel",
    "standing",
    "standings",
    "try_input",
    "try_solution",
    "unpack",
    "verify",
    "void",
    "write_tree",
]

# Names load on first use: a command should not wait for pandas, nor a reviewer's laptop need Linux.
_MODULES = {
    "cohort.cohort": "Cohort",
    "cohort.creation": "handout init",
    "cohort.intake": "Intake add choose",
    "cohort.results": "Result",
    "cohort.reviews": "adjudicate decide mark note recommend",
    "cohort.roster": "read_roster",
    "cohort.sources": "IntakeLimits Source unpack",
    "cohort.standings": "Standing standing standings",
    "errors": "EndpointError InputError PacketError PinError ReviewkitError SandboxError SealError",
    "files": "read_tree write_tree",
    "graders.cases": "Case read_cases same_json",
    "graders.commands": "CommandRun Copy",
    "graders.endpoints": "Endpoint Reply Request",
    "graders.findings": "Evidence Failure Lead Note Unobserved require",
    "graders.models": "ModelClient Usage",
    "graders.oracles": "Leaks find_leaks",
    "graders.relay": "Relay",
    "graders.replay": "Replay replay_trace",
    "graders.runners": "SuiteRun run_tests",
    "graders.submission": "Submission",
    "graders.suites": "Suite",
    "graders.traces": "load_trace",
    "graders.trees": "compare_trees diff_trees",
    "graders.versions": "range_admits",
    "hosted": "Pin pin",
    "packet.packet": "Packet builtin_packets",
    "packet.proof": "Proof check_packet try_solution",
    "packet.rubric": "Ruling",
    "packet.scaffold": "fork_packet new_packet",
    "pins": "Runtime digest_bytes digest_tree find_runtime",
    "reports.export": "export",
    "reports.pages": "feedback",
    "reports.rendering": "View",
    "reports.statistics": "Rate krippendorff_alpha",
    "reports.tables": "load_cases load_checks load_reviews load_scores",
    "reports.views": "CohortViews compare",
    "sandbox.limits": "Limits",
    "sandbox.sandbox": "Sandbox",
    "seal": "Seal find_credentials find_markers marker planted_key",
    "widgets.panel": "Panel",
    "widgets.servers": "serve_lab serve_panel",
    "widgets.workbench": "Workbench",
    "workflows.amend": "Amended adopt void",
    "workflows.bench": "bench BenchRun",
    "workflows.demo": "demo",
    "workflows.doctor": "doctor",
    "workflows.explain": "explain",
    "workflows.forget": "forget",
    "workflows.grade": "GradeRun grade",
    "workflows.grading": "Grading",
    "workflows.judge": "judge JudgeRun",
    "workflows.live": "pin_hosted",
    "workflows.publish": "report",
    "workflows.repoint": "fork_for_repository",
    "workflows.tryout": "try_input",
    "workflows.verify": "verify",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(importlib.import_module(f"reviewkit.{module}"), name)
        raise AttributeError(f"module 'reviewkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

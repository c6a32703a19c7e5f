"""When a failure is tried again, because the machine may have caused it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from reviewkit.graders.findings import Sentence
from reviewkit.sandbox.process import Disturbance, Execution

SECONDS_FOR_A_GLANCE = 0.5
_MOST_TRIES = 3
_UNSTEADY = Sentence("The submission was stopped in another way on each try. Grade again on a quiet machine.")


@dataclass
class Patience:
    """How much waiting one candidate is still owed. Their public and hidden runs share it."""

    retries: bool = True
    seconds_left: float = math.inf
    """Of the programs' own time, in all. Only work that gives no score is cut short in this way."""
    has_hung: bool = False
    """A timeout has repeated, so that the next on a quiet machine needs no second try."""
    has_finished: bool = False
    """Some row, command or request ended in time."""
    hung_checks: list[bool] = field(default_factory=list)
    """For each check that ran out of time, whether it is a gate."""
    silent_starts: list[object] = field(default_factory=list)
    """What a service was given, for each start that ran out of time before it listened."""
    may_glance: bool = False
    """Whether work that has only ever hung, and is lost by that, may get a moment for each later check."""
    has_glanced: bool = False

    @property
    def is_over(self) -> bool:
        return self.seconds_left <= 0

    def glances(self, is_lost: bool) -> bool:
        """Whether the next piece of work gets only a moment."""
        glances = is_lost and self.may_glance and not self.has_finished
        self.has_glanced |= glances
        return glances

    def spend(self, run: Execution) -> None:
        self.seconds_left -= run.seconds

    def gives_up(self, timeouts: int, is_partial: bool) -> bool:
        """Whether to leave the rest of a check. With partial credit, each case can still earn something."""
        return timeouts >= 5 and not self.has_finished if is_partial else timeouts > 0


class Tries:
    """The tries of one piece of work. What repeats is the candidate's, unless known to be the machine's."""

    def __init__(self, patience: Patience) -> None:
        self._patience = patience
        self._earlier: list[Disturbance] = []
        self.doubt: Sentence | None = None
        """After the last try: why a failure must not count."""

    def again(self, runs: Sequence[Execution]) -> bool:
        """Whether the work that made these runs needs another try."""
        self.doubt = next((Sentence(run.refused_by_sandbox) for run in runs if run.refused_by_sandbox), None)
        found = [run.disturbed for run in runs if run.disturbed]
        if not self._patience.has_hung and any(run.breach == "time" for run in runs):
            # Not everything that slows a machine can be seen from inside it.
            found.append(Disturbance("time", certain=False))
        if not found:
            return False
        newest = max(found, key=lambda each: each.certain)
        repeats = any((each.cause, each.certain) == (newest.cause, newest.certain) for each in self._earlier)
        self._earlier.append(newest)
        if self._patience.retries and not repeats and len(self._earlier) < _MOST_TRIES:
            return True
        if newest.certain:
            self.doubt = Sentence(newest.sentence)
        elif repeats:
            self._patience.has_hung |= newest.cause == "time"
        elif self._patience.retries:
            self.doubt = _UNSTEADY
        return False

"""What grading knows of a run's language model. An optional part provides the model itself."""

import abc
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from reviewkit.files import Tree
from reviewkit.graders.cases import Case
from reviewkit.graders.findings import Failure, Undecided, Unobserved, Unproved
from reviewkit.graders.transcript import ModelStep, Transcript
from reviewkit.records import Model, Usage

if TYPE_CHECKING:
    from reviewkit.sandbox.backend import Reachable
    from reviewkit.sandbox.sandbox import Sandbox

E = TypeVar("E", bound=BaseException)


class ModelPin(Model):
    """The model that answers every candidate of a cohort, whichever model they name."""

    name: str
    embedding_name: str | None = None
    apis: list[str]
    """The formats that its endpoint speaks."""
    host: str
    """The one machine that hidden inputs may be sent to."""

    def __str__(self) -> str:
        return f"{self.name} and {self.embedding_name}" if self.embedding_name else self.name


@dataclass(eq=False, repr=False)
class Talk:
    """What passed between the work and the model for one case, one row or one start."""

    steps: list[ModelStep] = field(default_factory=list)
    ending: Undecided | Failure | None = None
    """It stands whatever the check found, since the work may have caught the error."""
    need: Unproved | None = None
    """Something that was asked for and is not on offer. It matters only if the case fails."""

    @property
    def took_place(self) -> bool:
        return bool(self.steps or self.ending)


def overruled(error: E | None, talks: Sequence[Talk]) -> E | Undecided | Failure | None:
    """How a try ends, given what its check raised and what happened with the model."""
    endings = [talk.ending for talk in talks if talk.ending]
    needs = [talk.need for talk in talks if talk.need]
    if endings:
        return min(
            endings, key=lambda each: (not isinstance(each, Undecided), not isinstance(each, Unproved))
        )
    return needs[0] if needs and error and not isinstance(error, Undecided | Unobserved) else error


class ModelLine(abc.ABC):
    """What a sandbox offers its runs in a packet with `[model]`."""

    @staticmethod
    def of(sandbox: "Sandbox") -> "ModelLine | None":
        return sandbox.offered if isinstance(sandbox.offered, ModelLine) else None

    @abc.abstractmethod
    def __call__(self) -> "Reachable":
        """The endpoint for one run."""

    @abc.abstractmethod
    def for_cases(self, files: Tree, cases: Sequence[Case]) -> "ModelLine":
        """A line of its own for this work on these cases, which are all public or all hidden."""

    @abc.abstractmethod
    def attending(self, subject: str, name: str) -> contextlib.AbstractContextManager[Talk]:
        """Calls in this block are about `subject`. A later block with that subject and name replaces it."""

    @abc.abstractmethod
    def replaying(self, recorded: Transcript) -> contextlib.AbstractContextManager[Talk]:
        """Calls in this block get the replies that the recorded steps got."""

    @abc.abstractmethod
    def wants_a_rerun(self) -> bool:
        """Whether the model kept the work waiting, so that its own timers may have changed what it did."""

    @property
    @abc.abstractmethod
    def usage(self) -> Usage:
        """Of each case's last try, whether or not the replies were stored already."""

    @property
    @abc.abstractmethod
    def replies(self) -> list[str]:
        """The hashes of those replies."""


def attending(sandbox: "Sandbox", subject: object, name: str = "") -> contextlib.AbstractContextManager[Talk]:
    line = ModelLine.of(sandbox)
    return line.attending(repr(subject), name) if line else contextlib.nullcontext(Talk())


def replaying(sandbox: "Sandbox", recorded: Transcript) -> contextlib.AbstractContextManager[Talk]:
    line = ModelLine.of(sandbox)
    return line.replaying(recorded) if line else contextlib.nullcontext(Talk())

"""What a check can report: a failure, a thing unseen, evidence and leads."""

from typing import Literal, Self

from reviewkit.records import Model
from reviewkit.sandbox.limits import BREACHES, Breach


class Sentence(str):
    """One of reviewkit's own fixed reasons. Like a literal in checks.py, it is shown for hidden cases."""


class Note(str):
    """An `expected` or `got` to show as it stands, and not as a JSON string."""


class Failure(Exception):
    """The submission got a case wrong.

    `reason` must be a string literal, or a hidden case's reason is not shown. Values go in `expected`
    and `got`, which stay under `sealed/` unless the case is public.
    """

    def __init__(self, reason: str, *, expected: object = ..., got: object = ...) -> None:
        super().__init__(reason)
        self.reason, self.expected, self.got = reason, expected, got

    def expecting(self, expected: object) -> Self:
        """This failure, for a case with that expected value."""
        twin = type(self).__new__(type(self), *self.args)
        vars(twin).update(vars(self), expected=expected)
        return twin


class OverLimit(Failure):
    """The submission was stopped at a limit."""

    def __init__(self, breach: Breach, reason: str | None = None, *, got: object = ...) -> None:
        super().__init__(reason or Sentence(BREACHES[breach]), got=got)
        self.breach = breach


class NotReached(Failure):
    """A case was not tried, because its check had used up its time."""

    def __init__(self) -> None:
        super().__init__(Sentence("The run was out of time before this case was reached."))


class NotBuilt(Failure):
    """There is nothing to run, because the build failed."""

    def __init__(self, output: str) -> None:
        super().__init__(Sentence("The submission did not build."), got=Note(output))


class NotStarted(Failure):
    """There is nothing to run: what it needs is not installed, or nothing says how it starts."""

    def __init__(self, obstacle: str) -> None:
        super().__init__(Sentence("The submission could not be started."), got=Note(obstacle))


class Unproved(Failure):
    """A failure that may say nothing of the work. It counts only once a person says that it does."""


class Undecided(Exception):
    """Something other than the work may be at fault. The check is an error, and the candidate ungraded."""

    def __init__(self, reason: str, *, got: object = ...) -> None:
        super().__init__(reason)
        self.reason, self.got = reason, got


class Unobserved(Exception):
    """What the check looks at cannot be seen here. It is skipped, and costs the candidate nothing."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


def require(condition: object, reason: str, *, expected: object = ..., got: object = ...) -> None:
    """Fail the case with `reason` unless `condition` is true."""
    if not condition:
        raise Failure(reason, expected=expected, got=got)


UNWATCHED = Sentence("File and program calls could not be watched here.")
LEAKED_CREDENTIAL = Sentence("A credential leaked. Ask for a clean rerun on the same pin.")


class Evidence(Model):
    """Something from a public run that a reviewer should see. A table's first row is its header."""

    title: str
    text: str = ""
    kind: Literal["text", "code", "diff"] = "text"
    table: list[list[str]] = []  # noqa: RUF012 (pydantic copies defaults)


class Lead(Model):
    """A place for a reviewer to look. It never changes a score."""

    message: str
    file: str = ""
    line: int = 0

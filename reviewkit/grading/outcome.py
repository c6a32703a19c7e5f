"""How one case went. It stands apart from running, so that reading a result loads no sandbox."""

from typing import Annotated

from pydantic import Field

from reviewkit.packet.rubric import Interval, Status
from reviewkit.records import Model, Since


class Outcome(Model):
    """How one case went. For a hidden case, `expected` and `got` are sealed."""

    case: str
    check: str
    status: Status
    reason: str = ""
    expected: str = ""
    got: str = ""
    value: Annotated[float | None, Since(2)] = None
    """What the check gave to `submission.measure`."""
    interval: Annotated[Interval | None, Since(2)] = None
    reached: bool = Field(default=True, exclude=True)
    """False for a case that failed untried, because its check had used up its time. It is not stored."""

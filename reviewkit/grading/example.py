"""An example: a failing input that is no hidden case, and so may be shown."""

from typing import Annotated, Any, Literal

from pydantic import Field

from reviewkit.graders.transcript import Transcript
from reviewkit.records import Model, Since

Origin = Literal["draw", "variation", "public"]


class Sample(Model):
    """One input, and what the submission did with it. Every value is JSON."""

    input: str = ""
    """For display. A long input is cut to an excerpt, and says its length."""
    args: list[Any] | None = None
    """A function row's arguments, whole."""
    expected: Any = None
    got: Any = None
    """A function's value. For a throw, a hang, a command or a service, it is text."""
    shown_expected: str = ""
    shown_got: str = ""
    """These two are for display, and are empty when the check gave no such value."""
    exchanges: list[dict[str, Any]] = Field(default_factory=list)
    """For a command or a service: what was run or sent, and what came back."""
    lines: dict[str, list[int]] = Field(default_factory=dict)
    """The lines that ran, by each file's name as it is shown."""

    @property
    def transcript(self) -> Transcript:
        return Transcript.read(self.exchanges)

    def given(self) -> str:
        """The commands and requests that it made, or else its input."""
        return self.transcript.given or self.input


class Example(Sample):
    """An input on which a check fails."""

    check: str
    kind: str = ""
    reason: str
    origin: Origin
    """`draw` is a second draw or a spare row. A `variation` of a public row may lie outside the prompt."""
    shrunk: Annotated[bool, Since(3)] = False
    """Whether the input was made smaller. Like a variation, it may then lie outside the prompt."""
    twin: Sample | None = None
    """The nearest input that passes."""

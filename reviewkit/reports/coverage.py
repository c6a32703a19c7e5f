"""The lines that a failing input ran, beside those of an input that passes."""

from collections.abc import Collection, Iterable, Sequence

from reviewkit.cohort.masking import SourceFile
from reviewkit.grading.example import Example

TracedLines = list[tuple[int, str]]

_CONTEXT = 3
_MOST_IN_AN_EXAMPLE = 40


def traced_files(files: Sequence[SourceFile], example: Example) -> list[tuple[SourceFile, TracedLines]]:
    """The files in which an example parts from its twin or, if it never does, those that it ran."""
    twin = example.twin.lines if example.twin and example.twin.lines else None
    runs = [
        (file, example.lines.get(file.name, []), twin.get(file.name, []) if twin else None)
        for file in (files if example.lines else ())
    ]
    parted = [(file, own, other) for file, own, other in runs if other is not None and {*own} != {*other}]
    return [
        (file, traced_rows(file, own, other, _MOST_IN_AN_EXAMPLE))
        for file, own, other in parted or runs
        if own or other
    ]


def traced_rows(
    source: SourceFile, lines: Collection[int], twin_lines: Collection[int] | None, most: int
) -> TracedLines:
    """Line numbers, each with who ran it. Of a file longer than `most`, the part where the runs differ."""
    ran = set(lines)
    twin = ran if twin_lines is None else set(twin_lines)
    every = range(1, (source.text or "").removesuffix("\n").count("\n") + 2)

    def around(numbers: Iterable[int]) -> list[int]:
        near = {number + step for number in numbers for step in range(-_CONTEXT, _CONTEXT + 1)}
        return [number for number in every if number in near]

    def state(number: int) -> str:
        if number in ran:
            return "both" if number in twin else "only"
        return "twin" if number in twin else ""

    shown = every if len(every) <= most else around(ran ^ twin or ran)[:most]
    return [(number, state(number)) for number in shown]

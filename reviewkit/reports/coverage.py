"""The lines that a failing input ran, beside those of an input that passes."""

from collections.abc import Collection, Iterable

from reviewkit.cohort.masking import SourceFile

_CONTEXT = 3


def traced_rows(
    source: SourceFile, lines: Collection[int], twin_lines: Collection[int] | None, most: int
) -> list[tuple[int, str]]:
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

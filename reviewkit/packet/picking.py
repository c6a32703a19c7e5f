"""Telling the cases that `draw` picked from those that it generated, whatever it did to them afterwards.

A picked case follows from one pick alone. So `draw` is run again with half of its picks kept, and again
with the other half, while all else changes. A picked case comes back in one of the two, and a generated one
does not.
"""

import sys
import zlib
from collections.abc import Callable, Collection, MutableSequence, Sequence
from random import Random
from typing import Any

from reviewkit.graders.cases import Case
from reviewkit.packet.drawing import canonical, input_key

_HALVINGS = 3

_Call = tuple[str, int, int, int]
"""A place in the author's code, as its file, line and instruction, and how often it was reached before."""


class Picker(Random):
    """An rng that notes what it picks. It gives the same as a `Random` of its seed.

    A number counts as a pick only if it could be the index of a pool, whose sizes are `sizes`.
    """

    def __init__(self, seed: bytes, sizes: Collection[int]) -> None:
        super().__init__(seed)
        self.sizes = sizes
        self.lists: dict[int, Sequence[Any]] = {}
        self.picks: dict[_Call, tuple[int, list[int]]] = {}
        """For each call, how many there were to pick from, and the indices that it picked."""
        self._reached: dict[tuple[str, int, int], int] = {}

    def choice(self, seq: Any) -> Any:
        return self._pick(seq, [super().choice(range(len(seq)))])[0]

    def choices(self, population: Any, *args: Any, **kwargs: Any) -> list[Any]:
        return self._pick(population, super().choices(range(len(population)), *args, **kwargs))

    def sample(self, population: Any, k: int, **kwargs: Any) -> list[Any]:
        if kwargs or not isinstance(population, Sequence):
            return super().sample(population, k, **kwargs)
        return self._pick(population, super().sample(range(len(population)), k))

    def shuffle(self, x: MutableSequence[Any]) -> None:
        super().shuffle(order := list(range(len(x))))
        for at, item in enumerate(self._pick(list(x), order)):
            x[at] = item

    def randrange(self, start: int, stop: int | None = None, step: int = 1) -> int:
        number = super().randrange(start, stop, step)
        if (start if stop is None else stop) not in self.sizes:
            return number
        numbers = range(start) if stop is None else range(start, stop, step)
        return int(self._pick(numbers, [numbers.index(number)])[0])

    def randint(self, a: int, b: int) -> int:
        return self.randrange(a, b + 1)

    def _pick(self, items: Any, indices: list[int]) -> list[Any]:
        if isinstance(items, list | tuple) or (isinstance(items, range) and items.stop in self.sizes):
            frame = sys._getframe()
            while frame.f_code.co_filename == __file__ and frame.f_back:
                frame = frame.f_back
            place = (frame.f_code.co_filename, frame.f_lineno, frame.f_lasti)
            self._reached[place] = count = self._reached.get(place, -1) + 1
            self.lists[id(items)] = items
            indices = self._decide((*place, count), len(items), indices)
        return [items[at] for at in indices]

    def _decide(self, call: _Call, size: int, indices: list[int]) -> list[int]:
        self.picks[call] = size, indices
        return indices


class _HalfPicker(Picker):
    """Repeats one half of another's picks, and changes the other half."""

    def __init__(self, first: Picker, halving: int, half: int) -> None:
        super().__init__(bytes([halving, half]), first.sizes)
        self._first, self._halving, self._half = first, halving, half

    def _decide(self, call: _Call, size: int, indices: list[int]) -> list[int]:
        size_then, picked = self._first.picks.get(call, (0, []))
        if size_then != size:
            return indices
        # Neighbours always fall into different halves, and picks in different places do so by chance.
        offset = (zlib.crc32(repr(call[1:3]).encode()) >> self._halving) + call[3] + self._half
        changed = [at for at in range(len(picked)) if (at + offset) % 2]
        taken, spare = set(picked), Random.sample(self, range(size), min(size, 2 * len(picked)))
        others = [at for at in spare if at not in taken]
        # In a shuffle none is left over, so they change places.
        others += [picked[at] for at in (*changed[1:], *changed[:1])]
        result = list(picked)
        for at, other in zip(changed, others, strict=False):
            result[at] = other
        return result + indices[len(result) :]


def shared_rows(one: Picker, other: Picker) -> list[Any]:
    """What two draws could both pick was not generated, so a later cohort may pick it too."""

    def rows(picker: Picker) -> dict[str, Any]:
        lists = (each for each in picker.lists.values() if not isinstance(each, range))
        return {
            input_key(row) if isinstance(row, Case) else canonical(row): row for each in lists for row in each
        }

    ours, theirs = rows(one), rows(other)
    return [ours[key] for key in ours.keys() & theirs.keys()]


def generated(cases: Sequence[Case], first: Picker, draw: Callable[[Random], list[Case]]) -> list[Case]:
    """Those of `cases` that do not follow from one pick. `draw` gave them when it was called with `first`."""
    picked = {*map(input_key, cases)} if first.picks else set()
    for halving in range(_HALVINGS):
        if picked:
            again = (draw(_HalfPicker(first, halving, half)) for half in (0, 1))
            picked &= {input_key(case) for drawn in again for case in drawn}
    return [case for case in cases if case.spare or input_key(case) not in picked]

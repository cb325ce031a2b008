"""Ways to walk through sets of columns, given something that scores them."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from jaxperm._inputs import limits

Numbers: TypeAlias = npt.NDArray[np.integer[Any]]
Values: TypeAlias = npt.NDArray[np.float64]

_MOST_COLUMNS_TO_PAIR = 10_000


def check_pairs_of_columns(columns: int) -> None:
    advice = (
        "Shortlist the columns, or start from single ones, as "
        '`crosses.search(start="empty")` does.'
    )
    subject = "A search of all pairs is given"
    limits.check(columns, _MOST_COLUMNS_TO_PAIR, subject, "columns", advice)


class Progress(NamedTuple):
    """What a search tells its callback, after each batch of candidates.

    Attributes:
      size: the number of columns in the crosses now being scored.
      done: how many of those crosses have been dealt with.
      total: how many there are. `exhaustive` counts all sizes together.
      columns: the best cross of the finished steps.
      auc: its AUC.
    """

    size: int
    done: int
    total: int
    columns: tuple[int, ...]
    auc: float


class Scorer(Protocol):
    """Scores crosses. It represents each by a state, which the search only stores."""

    def root(self) -> Any:
        """The state of the cross of no columns."""

    def extend(self, state: Any, column: int) -> Any:
        """The state with one more column."""

    def score(
        self, state: Any, candidates: Numbers, keep: int, advance: Callable[[int], None]
    ) -> Values:
        """The value with each candidate added, or -inf if it is not in the best `keep`.

        It tells `advance` how many candidates each batch has dealt with.
        """


@dataclasses.dataclass(frozen=True)
class Path:
    """Columns in the order chosen, and the value before any and after each.

    It holds the state before its last column. Its own is computed only if it is grown.
    """

    columns: tuple[int, ...]
    values: tuple[float, ...]
    before: Any = None

    @property
    def value(self) -> float:
        return self.values[-1]

    def state(self, scorer: Scorer) -> Any:
        return (
            scorer.extend(self.before, self.columns[-1])
            if self.columns
            else scorer.root()
        )

    def extended(self, column: int, value: float, state: Any) -> Self:
        return type(self)(
            (*self.columns, int(column)), (*self.values, float(value)), state
        )

    def with_columns(self, columns: Numbers, scorer: Scorer) -> Self:
        """Adds the given columns, whatever they are worth."""
        for column in columns:
            state = self.state(scorer)
            value = scorer.score(state, np.array([column]), 1, lambda _: None)[0]
            self = self.extended(column, value, state)
        return self


@dataclasses.dataclass
class _Counter:
    callback: Callable[[Progress], None] | None
    best: Path
    total: int
    size: int = 0
    done: int = 0

    def __call__(self, count: int) -> None:
        self.done += count
        if self.callback is not None and count:
            best = self.best
            self.callback(
                Progress(self.size, self.done, self.total, best.columns, best.value)
            )


def grow(
    scorer: Scorer,
    start: Path,
    candidates: Numbers,
    k: int,
    *,
    beam: int = 1,
    pairs: bool = False,
    min_gain: float = -np.inf,
    callback: Callable[[Progress], None] | None = None,
) -> Iterator[tuple[Path, list[Path]]]:
    """Grows the `beam` best paths a column at a time, to at most k columns.

    After each step it gives the best path so far, and those that it keeps, best first.

    A column must add more than `min_gain`. With `pairs`, every first column is kept,
    and is then paired with each column that scored less alone.
    """
    best, frontier = start, [(start, candidates)]
    for size in range(len(start.columns) + 1, k + 1):
        opening = pairs and size == len(start.columns) + 1
        keep = len(candidates) if opening else beam
        advance = _Counter(callback, best, sum(len(rest) for _, rest in frontier), size)
        kept: list[Path] = []
        for path, rest in frontier:
            if not len(rest):
                continue
            state = path.state(scorer)
            values = scorer.score(state, rest, keep, advance)
            kept += [
                path.extended(rest[i], values[i], state)
                for i in np.argsort(-values, kind="stable")[:keep]
                if opening or values[i] > path.value + min_gain
            ]
            kept = _best_distinct(kept, keep)
        if not kept:
            break
        if kept[0].value > best.value + min_gain:
            best = kept[0]
        yield best, kept
        last = np.array([path.columns[-1] for path in kept])
        frontier = [
            (path, last[i + 1 :] if opening else np.setdiff1d(candidates, path.columns))
            for i, path in enumerate(kept)
        ]


def best_of(steps: Iterable[tuple[Path, list[Path]]], start: Path) -> Path:
    """The best path after the last step of `grow`."""
    for best, _ in steps:
        start = best
    return start


def best_subset(
    scorer: Scorer,
    start: Path,
    candidates: Numbers,
    sizes: range,
    *,
    total: int,
    min_gain: float,
    callback: Callable[[Progress], None] | None,
) -> Path:
    """The best of the `total` ways to add candidates up to any of these sizes.

    A set beats a smaller one only by more than `min_gain`.
    """
    advance = _Counter(callback, start, total)
    best: dict[int, Path] = {}

    def children(path: Path, rest: Numbers) -> Iterator[tuple[Path, Numbers]]:
        state, size = path.state(scorer), len(path.columns) + 1
        if size in sizes:
            advance.size = size
            values = scorer.score(state, rest, 1, advance)
            found = path.extended(rest[values.argmax()], values.max(), state)
            best[size] = max(best.get(size, found), found, key=lambda p: p.value)
            advance.best = max(advance.best, found, key=lambda p: p.value)
        if size < sizes[-1]:
            # Leave enough later columns to reach the smallest size.
            for i in range(len(rest) - max(sizes[0] - size, 1)):
                yield path.extended(rest[i], np.nan, state), rest[i + 1 :]

    stack = [children(start, candidates)] if sizes else []
    while stack:
        if (child := next(stack[-1], None)) is None:
            stack.pop()
        else:
            stack.append(children(*child))
    for size in sorted(best):
        if best[size].value > start.value + min_gain:
            start = best[size]
    return start


def _best_distinct(paths: list[Path], keep: int) -> list[Path]:
    distinct: dict[frozenset[int], Path] = {}
    for path in paths:
        distinct.setdefault(frozenset(path.columns), path)
    return sorted(distinct.values(), key=lambda path: -path.value)[:keep]

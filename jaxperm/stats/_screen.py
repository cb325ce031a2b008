"""Every pair of rows tested, and only the discoveries kept."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
import numpy.typing as npt

from jaxperm._base.steps import even_size
from jaxperm._inputs import checks, doors, sparse
from jaxperm._inputs.checks import ArrayLike
from jaxperm._pairs.blocks import blocks
from jaxperm.stats._correlations import Missing, kendall_test, spearman_test

# Pairs are counted in bins of -log p, each this narrow. The last takes all the rest.
_BIN, _BINS = 1 / 64, 4096
# So many candidates may be held, beyond twice the number that looks to be kept.
_SPARE_CANDIDATES = 2**23
# Rows times columns times items, in a block that takes a fraction of a second.
_CPU_WORK, _ACCELERATOR_WORK, _LONGEST_SIDE = 2**27, 2**32, 1000
_STRETCH = 2**20


class ScreenResult(NamedTuple):
    """The pairs that a screen keeps, strongest first, as NumPy arrays.

    Attributes:
      rows: each pair's row of `x`.
      columns: its row of `y`; with no `y`, a later row of `x`.
      statistic: its correlation.
      log_pvalue: the natural logarithm of its two-sided p-value, not adjusted.
      num_tests: how many pairs had a p-value.
    """

    rows: npt.NDArray[np.intp]
    columns: npt.NDArray[np.intp]
    statistic: npt.NDArray[Any]
    log_pvalue: npt.NDArray[Any]
    num_tests: int


def screen(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    test: Literal["kendall", "spearman"] = "kendall",
    fdr: float = 0.05,
    missing: Missing = "propagate",
    descending: bool = False,
    callback: Callable[[int, int], Any] | None = None,
) -> ScreenResult:
    """The pairs of rows that are associated, at a given false discovery rate.

    It applies Benjamini and Hochberg's rule to the two-sided tests of all pairs, a
    block at a time, so memory follows the number of pairs kept. If millions of pairs
    have p ≤ `fdr` and few of those are kept, it goes through the blocks twice. This is
    a host function, not for `jit`.

    Args:
      x: scores or ranks, `(m, n)`, dense or SciPy sparse.
      y: `(p, n)`. By default, each row of `x` is tested against the later ones.
      test: `"kendall"` for `kendall_test`, or `"spearman"` for `spearman_test`.
      fdr: the false discovery rate, in (0, 1).
      missing: `"propagate"`, `"last"` or `"omit"`, as in `kendall`. A pair with no
        p-value, such as one with a constant row, does not count as a test.
      descending: whether the largest value is the top. Only `"last"` depends on it.
      callback: after each block, is given the number of pairs done and their total.
        A second pass doubles the total.

    Returns:
      A `ScreenResult`.

    Examples:
      >>> x = jax.random.normal(jax.random.key(0), (50, 40))
      >>> found = jaxperm.stats.screen(x.at[7].set(-x[3]))
      >>> print(found.rows, found.columns, found.statistic, found.num_tests)
      [3] [7] [-1.] 1225

    References:
      Benjamini and Hochberg, Controlling the false discovery rate, 1995.
    """
    checks.check_option(test, "test", ("kendall", "spearman"))
    fdr = checks.as_share(fdr, "fdr")
    left, right = doors.pair(x, y, ndim=(2,), sparse=True)
    right = left if y is x else right
    tests = functools.partial(
        kendall_test if test == "kendall" else spearman_test,
        missing=missing,
        descending=descending,
    )
    m, p = len(left), len(left if right is None else right)
    total = m * (m - 1) // 2 if right is None else m * p

    def candidates(bound: float, done: int) -> Iterator[tuple[int, list[Any]]]:
        """For each block: its number of tests, and the pairs with log p ≤ `bound`."""
        end = done + total
        for size, *found in _tested_blocks(tests, left, right, bound):
            yield found[0], found[1:]
            if callback:
                callback(done := done + size, end)

    counts, num_tests = np.zeros(_BINS, np.int64), 0
    held: _Pairs | None = _Pairs()
    with jax.transfer_guard("allow"):  # This function is there to move blocks.
        for tested, pairs in candidates(math.log(fdr), 0):
            bins = np.minimum(pairs[-1] / -_BIN, _BINS - 1).astype(np.intp)
            counts += np.bincount(bins, minlength=_BINS)
            num_tests += tested
            bound, most_kept = _bound(counts, num_tests, fdr)
            if held and counts.sum() <= _SPARE_CANDIDATES + 2 * most_kept:
                held.add(pairs)
            else:
                held = None
        if not held:
            held = _Pairs()
            for _, pairs in candidates(bound, total):
                held.add(pairs)
    places, statistic, log_p = held.kept(num_tests, fdr)
    rows, columns = np.divmod(places, p, out=(np.empty_like(places), places))
    return ScreenResult(rows, columns, statistic, log_p, num_tests)


def _tested_blocks(
    tests: Callable[..., Any], x: Any, y: Any, bound: float
) -> Iterator[tuple[Any, ...]]:
    """For each block: its pairs, its tests, and the fields that `_Pairs` holds."""
    (m, n), p = x.shape, len(x if y is None else y)
    # A pair costs the nonzeros of its sparser row, and a little for every item.
    items = min(getattr(side, "stored_per_row", n) for side in (x, y)) + n / 32
    work = _CPU_WORK if jax.default_backend() == "cpu" else _ACCELERATOR_WORK
    side = sparse.most_rows(min(math.isqrt(int(work / items)) + 1, _LONGEST_SIDE), x, y)
    shape = even_size(m, side), even_size(p, side)
    for rows, columns, block in blocks(tests, x, y, shape, mirror=False):
        log_p, size = block.log_pvalue, block.log_pvalue.size
        if y is None and rows == columns:
            log_p = np.where(np.tri(len(log_p), dtype=bool), np.nan, log_p)
            size = math.comb(len(log_p), 2)
        # The bound is rounded up, so that the exact rule decides at the edge.
        chosen = np.flatnonzero(log_p <= np.nextafter(log_p.dtype.type(bound), 0))
        width = log_p.shape[1]
        places = (
            chosen + chosen // width * (p - width) + (rows.start * p + columns.start)
        )
        places = places.astype(np.uint32 if m * p < 2**32 else np.intp)
        tested = log_p.size - int(np.count_nonzero(np.isnan(log_p)))
        yield size, tested, places, block.statistic.take(chosen), log_p.take(chosen)


def _bound(counts: npt.NDArray[Any], num_tests: int, fdr: float) -> tuple[float, int]:
    """A log p that no kept pair is above, and how many candidates are not."""
    as_strong = counts[::-1].cumsum()[::-1]
    least_p = np.exp(-_BIN * np.arange(1, _BINS + 1))
    least_p[-1] = 0
    first = int(np.argmax(least_p * num_tests <= fdr * as_strong))
    return min(-_BIN * first, math.log(fdr)), int(as_strong[first])


class _Pairs:
    """Each pair's place in the Gram, statistic and log p, in buffers that grow."""

    def __init__(self) -> None:
        self._buffers = [bytearray() for _ in range(3)]
        self._dtypes: list[Any] = []

    def add(self, fields: list[npt.NDArray[Any]]) -> None:
        self._dtypes = [field.dtype for field in fields]
        for buffer, field in zip(self._buffers, fields, strict=True):
            buffer += field.data

    def kept(self, num_tests: int, fdr: float) -> list[npt.NDArray[Any]]:
        """Gives up the fields of the pairs that the rule keeps, strongest first."""
        fields = [np.frombuffer(self._buffers.pop(0), dtype) for dtype in self._dtypes]
        order = _rising(fields[-1])
        count = 0
        for start in reversed(range(0, len(order), _STRETCH)):
            log_p = fields[-1][order[start : start + _STRETCH]]
            ranks = np.arange(start, start + len(log_p)) + 1
            if count := int(
                ranks[log_p <= np.log(fdr / num_tests * ranks)].max(initial=0)
            ):
                break
        # Each buffer is freed before the next is copied. The places replace `order`.
        order = order[:count]
        log_p, statistic = (
            _gather(fields.pop(), order, np.empty(count, self._dtypes[-1]))
            for _ in range(2)
        )
        return [_gather(fields.pop(), order, order), statistic, log_p]


def _gather(field: Any, order: Any, out: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """`field[order]`, in stretches that Ctrl-C can come between."""
    for start in range(0, len(order), _STRETCH):
        out[start : start + _STRETCH] = field.take(order[start : start + _STRETCH])
    return out


def _rising(log_p: npt.NDArray[Any]) -> npt.NDArray[np.intp]:
    """A stable `argsort` of negative floats, by a plain sort, which is far faster."""
    if log_p.itemsize > 4 or len(log_p) >= 2**32:
        return np.argsort(log_p, kind="stable")
    keys = np.arange(len(log_p), dtype=np.uint64)
    np.invert(log_p.view(np.uint32), out=keys.view(np.uint32)[1::2])
    keys.sort()
    keys &= np.uint64(2**32 - 1)
    return keys.view(np.intp)

"""The limit on a search of all pairs, and the progress that a long search shows."""

import math
import sys
import time
from collections.abc import Callable

from jaxperm._base.choices import choose
from jaxperm._inputs import limits
from jaxperm.crosses._search.beam import Progress

_MOST_COLUMNS_TO_PAIR = 10_000
# A cross costs about as much as this many more rows would.
_ROWS_PER_CROSS = 2**14
# Rows, over all crosses, that take a CPU some ten seconds.
_LONG_SEARCH = 2**32
_SECONDS_PER_REPORT = 1.0


def count_pairs_of_columns(columns: int) -> int:
    """The number of pairs, unless there are too many to try."""
    advice = (
        "Shortlist the columns, or start from single ones, as "
        '`crosses.search(start="empty")` does.'
    )
    subject = "A search of all pairs is given"
    limits.check(columns, _MOST_COLUMNS_TO_PAIR, subject, "columns", advice)
    return math.comb(columns, 2)


def is_long(crosses: int, rows: int) -> bool:
    return crosses * (rows + _ROWS_PER_CROSS) >= choose("long_search", _LONG_SEARCH)


def report_if_long(crosses: int, rows: int) -> Callable[[Progress], None] | None:
    """A callback that writes to stderr, for a search that would seem to hang."""
    if not is_long(crosses, rows):
        return None
    print(f"jaxperm: scoring about {crosses:,} crosses", file=sys.stderr, flush=True)
    last = -math.inf

    def report(progress: Progress) -> None:
        nonlocal last
        size, done, total = progress[:3]
        if done == total or time.monotonic() > last + _SECONDS_PER_REPORT:
            last = time.monotonic()
            line = f"\rjaxperm: {done:,} of {total:,} crosses of size {size}"
            print(line, end="\n" * (done == total), file=sys.stderr, flush=True)

    return report

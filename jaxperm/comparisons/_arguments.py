"""Checks and converts the arguments of `fit` and of `win_probability`."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxperm._inputs import checks, limits, names
from jaxperm._inputs.checks import AnyArray, ArrayLike, is_traced, on_host, raise_if
from jaxperm._inputs.orders import to_orders
from jaxperm._sorting.sort import sort

_MOST_BATTLES = _MOST_ITEMS = 2**28
_MOST_COVARIATES = 1024


class Opponents(NamedTuple):
    """Item numbers below n, `(m,)` each; and the names, if they were numbered."""

    first: AnyArray
    second: AnyArray
    n: int
    names: tuple[Any, ...] | None


def as_opponents(first: Any, second: Any, num_items: int | None) -> Opponents:
    known = None
    if num_items is None:
        known, sides = names.number(first=first, second=second)
        n = len(known)
    else:
        n = checks.as_count(num_items, "num_items", least=2)
        limits.check(n, _MOST_ITEMS, "`num_items` is", "items", "Leave it out.")
        sides = [as_items(first, "first", n), as_items(second, "second", n)]
    first, second = sides
    if first.ndim != 1 or first.shape != second.shape or not len(first):
        raise ValueError(
            "`first` and `second` must have the same shape (m,), with m ≥ 1, but have "
            f"{first.shape} and {second.shape}."
        )
    advice = "Merge equal battles, with weights."
    limits.check(len(first), _MOST_BATTLES, "There are", "battles", advice)
    if not is_traced(first, second) and (same := first == second).any():
        row = same.argmax()
        item = known[first[row]] if known else int(first[row])
        raise ValueError(
            f"The item {item!r} meets itself, in row {row}. Drop such rows."
        )
    return Opponents(first, second, n, known)


def as_items(value: Any, name: str, n: int) -> Any:
    """Item numbers as int32. If they are traced, -1 marks those out of range."""
    advice = "Names of other kinds need no `num_items`."
    try:
        items = on_host(checks.as_array(value, name))
    except TypeError as error:
        raise TypeError(f"{error} {advice}") from error
    checks.check_integers(items, name, advice)
    if is_traced(items):
        items = items.astype(int)
        return jnp.where((items >= 0) & (items < n), items, -1).astype(jnp.int32)
    if items.size and not 0 <= items.min() <= items.max() < n:
        item = items[(items < 0) | (items >= n)].flat[0]
        raise ValueError(
            f"`{name}` has the item {item}, but items run from 0 to {n - 1}."
        )
    return items.astype(np.int32, copy=False)


def as_outcomes(value: ArrayLike, rows: int) -> AnyArray:
    meaning = "It is 1 if the first won, 0 if the second did, and 0.5 for a draw."
    try:
        outcome = checks.as_column(value, "outcome", rows)
    except TypeError as error:
        raise TypeError(f"{error} {meaning}") from error
    if not is_traced(outcome) and not 0 <= outcome.min() <= outcome.max() <= 1:
        row = ((outcome >= 0) & (outcome <= 1)).argmin()
        fault = f"`outcome` must lie in [0, 1], but is {outcome[row]} in row {row}."
        raise ValueError(f"{fault} {meaning}")
    return outcome


def as_covariates(value: ArrayLike | None, rows: int) -> AnyArray:
    if value is None:
        return np.zeros((rows, 0), np.int8)
    covariates = on_host(checks.as_array(value, "covariates"))
    if covariates.ndim != 2 or len(covariates) != rows:
        raise ValueError(
            f"`covariates` must have shape ({rows}, d), with a row for each battle, "
            f"but has {covariates.shape}."
        )
    count, advice = covariates.shape[1], "Take some of them."
    limits.check(count, _MOST_COVARIATES, "There are", "covariates", advice)
    return covariates


def as_clusters(
    value: Any, rows: int, weights: AnyArray | None
) -> tuple[AnyArray, int]:
    """Each battle's cluster, from 0, and a bound on their number."""
    if is_traced(value):
        orders = to_orders(checks.as_column(value, "clusters", rows))
        return sort(orders, "dense")[0], rows
    known, (places,) = names.number(clusters=value)
    checks.as_column(places, "clusters", rows)
    counted = places if weights is None or is_traced(weights) else places[weights > 0]
    raise_if(
        counted.min() == counted.max(),
        f"`clusters` has only one cluster, {known[counted[0]]!r}, and the errors are "
        "judged from how clusters differ. Leave it out.",
    )
    return places, len(known)

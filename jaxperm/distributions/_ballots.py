"""Rankings in the form that the distributions read: the top k items, in order."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxperm._base.pytrees import pytree
from jaxperm._base.rows import Rows
from jaxperm._base.xla import positions_like
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import ArrayLike, is_traced, on_host, raise_if
from jaxperm._inputs.counts import Unit
from jaxperm._inputs.orders import Orders, to_orders
from jaxperm._inputs.scales import scaled_down
from jaxperm._inputs.votes import UNEXPLAINED_NAN, Missing, Votes, check_missing
from jaxperm._sorting.rows import by_rows
from jaxperm._sorting.sort import sort

_TIES = (
    "`x` has a tie among its ranked items, which these distributions cannot give. "
    'Write NaN for the items that tie for last, with `missing="last"`, and drop the '
    "rows with other ties."
)
_FEWEST_MERGED_ROWS = 256


@pytree
@dataclasses.dataclass(frozen=True)
class Ballots:
    """Sorted rankings, with the unranked items at the end of each.

    Attributes:
      items: the item at each position, `(..., n)`.
      positions: the position of each item, `(..., n)`.
      lengths: the number of ranked items, `(...)`.
      tied: whether any of those tie, `(...)`.
      omit: whether the unranked items took no part, rather than came last.
    """

    items: Array
    positions: Array
    lengths: Array
    tied: Array
    omit: bool = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls, x: ArrayLike, model: Any, n: int, missing: Missing | None, descending: bool
    ) -> "Ballots":
        """The checked argument of the `log_prob` of a `model` of n items."""
        check_missing(missing)
        x = doors.samples(x, "x", alongside=model._asdict())
        if x.shape[-1] != n:
            raise ValueError(
                f"`x` has {x.shape[-1]} items, but the distribution has {n}."
            )
        ballots = _sorted(to_orders(x, descending=descending))
        ballots = ballots.replace(omit=missing == "omit")
        raise_if(ballots.tied, _TIES)
        if missing is not None:
            return ballots
        has_nan = on_host(ballots.lengths) < n
        raise_if(has_nan, UNEXPLAINED_NAN)
        # Under `jit`, such a row gives NaN, as one with a tie does.
        return (
            ballots.replace(tied=ballots.tied | has_nan)
            if is_traced(has_nan)
            else ballots
        )

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    @property
    def n(self) -> int:
        return self.items.shape[-1]

    @property
    def levels(self) -> Array:
        """The positions, with all the unranked items tied."""
        return jnp.minimum(self.positions, self.lengths[..., None])

    @property
    def is_ranked(self) -> Array:
        """By position."""
        return positions_like(self.items) < self.lengths[..., None]


@jax.jit
def _sorted(orders: Orders) -> Ballots:
    items, positions, first, lengths = sort(
        orders, "items", "position", "group_start_by_position", "present"
    )
    places = positions_like(first)
    tied = ((first < places) & (places < lengths[..., None])).any(axis=-1)
    return Ballots(items, positions, lengths, tied, omit=False)


@pytree
@dataclasses.dataclass(frozen=True)
class WeightedBallots(Rows):
    """The data of a fit.

    Attributes:
      weights: `(m,)`, with a sum of 1; NaN for bad input under `jit`.
      ballots: m of them.
      share: the weight of one voter, which is 1 over the total that was given.
    """

    ballots: Ballots
    share: Array

    @classmethod
    def of(
        cls,
        x: ArrayLike,
        missing: Missing | None,
        sample_weight: ArrayLike | None,
        descending: bool,
        mesh: Mesh | None,
        check_items: Callable[[int], None] | None = None,
    ) -> Self:
        votes = Votes.of(x, missing, sample_weight, descending, mesh, check_items)
        weights, omit = votes.weights, missing == "omit"
        ballots = by_rows(_sorted, votes.orders, mesh).replace(omit=omit)
        if mesh is None and not is_traced(ballots.items, weights):
            ballots, weights = _merged(ballots, weights)
        weights, share, tied, empty = _normalized(ballots, weights, votes.unit)
        raise_if(tied, _TIES)
        raise_if(empty, "`x` ranks no item: its rows of positive weight are all NaN.")
        return cls(weights, ballots, share)


@jax.jit
def _normalized(ballots: Ballots, weights: Array, unit: Unit) -> list[Array]:
    counted, total = weights > 0, weights.sum()
    tied, empty = (
        (ballots.tied & counted).any(),
        ~(counted & (ballots.lengths > 0)).any(),
    )
    empty &= ~jnp.isnan(total)
    shares = jnp.where(tied | empty, jnp.nan, weights / total)
    return [shares, scaled_down(1 / (total * unit.size), unit.exponent), tied, empty]


def _merged(ballots: Ballots, weights: Array) -> tuple[Ballots, Array]:
    """One row for each distinct ballot, if that leaves far fewer, as in an election."""
    if (m := len(weights)) <= _FEWEST_MERGED_ROWS:
        return ballots, weights
    host = jax.tree.map(on_host, ballots)
    # Sorting by a hash brings equal rows together. A collision only keeps some apart.
    factors = np.random.default_rng(0).integers(2**63, size=ballots.n)
    labels = 2 * host.lengths + host.tied
    order = np.argsort(
        np.einsum("mn,n->m", host.items, factors) + labels, kind="stable"
    )
    items, labels = host.items[order], labels[order]
    differs = (items[1:] != items[:-1]).any(axis=1) | (labels[1:] != labels[:-1])
    firsts = np.flatnonzero(np.r_[True, differs])
    # A power of two, so that other data can use the same compiled fit.
    size = max(1 << (len(firsts) - 1).bit_length(), _FEWEST_MERGED_ROWS)
    if 2 * size > m:
        return ballots, weights
    sums: Any = np.add.reduceat(on_host(weights)[order], firsts, dtype=float)
    sums = sums.astype(weights.dtype)
    # In their first order, which does not depend on the numbering of the items.
    kept, extra = np.argsort(order[firsts]), (0, size - len(firsts))
    rows: Any = np.pad(order[firsts][kept], extra)
    rows, sums = map(checks.to_device, (rows, np.pad(sums[kept], extra)))
    return _take(ballots, rows), sums


@jax.jit
def _take(ballots: Ballots, rows: Array) -> Ballots:
    return jax.tree.map(lambda leaf: leaf[rows], ballots)


def as_sample_shape(
    key: Array, shape: int | tuple[int, ...], each: tuple[int, ...]
) -> tuple[int, ...]:
    """The checked `shape` of a `sample`, whose draws have the shape `each`."""
    checks.check_key(key)
    sizes = shape if isinstance(shape, tuple | list) else (shape,)
    sizes = tuple(checks.as_count(size, "shape", least=0) for size in sizes)
    limits.check_result(sizes + each, None, "Draw fewer at a time, with several keys.")
    return sizes

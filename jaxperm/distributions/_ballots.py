"""Rankings in the form that the distributions read: the top items, in order."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxperm._base.pytrees import pytree
from jaxperm._base.rows import Rows
from jaxperm._base.xla import gather_rows, positions_like
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import ArrayLike, is_traced, on_host, raise_if
from jaxperm._inputs.counts import Unit
from jaxperm._inputs.orders import Orders, to_orders
from jaxperm._inputs.scales import scaled_down
from jaxperm._inputs.votes import UNEXPLAINED_NAN, Missing, Votes, check_missing
from jaxperm._sorting.rows import by_rows
from jaxperm._sorting.sort import sort

_FEWEST_MERGED_ROWS = 256


@pytree
@dataclasses.dataclass(frozen=True)
class Ballots:
    """Sorted rankings, with the unranked items at the end of each.

    Attributes:
      items: the item at each position, `(..., n)`.
      positions: the position of each item, `(..., n)`.
      lengths: the number of ranked items, `(...)`. Without `omit`, items that tie for
        last count as unranked.
      ends: for each position, the last one of its tied group; `None` if it is known
        that no ranked items tie.
        An unranked position is a group of its own.
      bad: whether a traced row has NaN that nothing explains, `(...)`.
      omit: whether the unranked items took no part, rather than came last.
    """

    items: Array
    positions: Array
    lengths: Array
    ends: Array | None
    bad: Array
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
        ballots, tied = _sorted(to_orders(x, descending=descending), missing)
        raise_if(ballots.bad, UNEXPLAINED_NAN)
        return ballots.keeping_ties_if(tied)

    def keeping_ties_if(self, tied: Array) -> Self:
        return (
            self if is_traced(tied) or on_host(tied).any() else self.replace(ends=None)
        )

    def trimmed(self) -> Self:
        """For a few items in each of many races, only the first positions' `items`."""
        if not self.omit or is_traced(self.lengths):
            return self
        k = 1 << max(int(on_host(self.lengths).max()) - 1, 1).bit_length()
        return _first_positions(self, k) if 4 * k <= self.n else self

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    @property
    def n(self) -> int:
        return self.positions.shape[-1]

    @property
    def levels(self) -> Array:
        """By item, numbers in the order of the row, with the unranked items tied."""
        ends, positions = self.ends, self.positions
        levels = positions if ends is None else gather_rows(ends, positions)
        return jnp.minimum(levels, self.lengths[..., None])

    @property
    def tied_later(self) -> Array:
        """For each position, how many later ranked items it ties with."""
        places = positions_like(self.items)
        return jnp.zeros_like(places) if self.ends is None else self.ends - places

    @property
    def is_ranked(self) -> Array:
        """By position."""
        return positions_like(self.items) < self.lengths[..., None]


@jax.jit(static_argnums=1)
def _sorted(orders: Orders, missing: Missing | None) -> tuple[Ballots, Array]:
    """The ballots, and whether each has a tie among its ranked items."""
    items, positions, stops, lengths = sort(
        orders, "items", "position", "group_stop_by_position", "present"
    )
    n, places, omit = items.shape[-1], positions_like(items), missing == "omit"
    bad = (lengths < n) & (missing is None)
    if not omit:
        last = (stops < n).sum(axis=-1, dtype=lengths.dtype)
        lengths = jnp.where(last < n - 1, last, lengths)
    ends = jnp.where(places < lengths[..., None], stops - 1, places)
    return Ballots(items, positions, lengths, ends, bad, omit), (ends > places).any(
        axis=-1
    )


# Each is made once, since `by_rows` compiles for every new function.
_SORTS = {m: functools.partial(_sorted, missing=m) for m in (None, "last", "omit")}


@jax.jit(static_argnums=1)
def _first_positions(ballots: Any, k: int) -> Any:
    items, ends = jax.tree.map(lambda leaf: leaf[:, :k], (ballots.items, ballots.ends))
    return ballots.replace(items=items, ends=ends)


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
        ballots, tied = by_rows(_SORTS[missing], votes.orders, mesh)
        ballots, weights = ballots.keeping_ties_if(tied), votes.weights
        if mesh is None and not is_traced(ballots.items, weights):
            ballots, weights = _merged(ballots, weights)
        weights, share, empty = _normalized(ballots, weights, votes.unit)
        raise_if(
            empty,
            "`x` ranks no item: its rows of positive weight are all NaN, or all tied.",
        )
        return cls(weights, ballots, share)

    def per_voter(self, prior: Array) -> Array:
        most = jnp.finfo(prior.dtype).max ** 0.25
        return jnp.where(prior == 0, 0, jnp.minimum(prior * self.share, most))


@jax.jit
def _normalized(ballots: Ballots, weights: Array, unit: Unit) -> list[Array]:
    counted, total = weights > 0, weights.sum()
    empty = ~(counted & (ballots.lengths > 0)).any() & ~jnp.isnan(total)
    shares = jnp.where(empty, jnp.nan, weights / total)
    return [shares, scaled_down(1 / (total * unit.size), unit.exponent), empty]


def _merged(ballots: Ballots, weights: Array) -> tuple[Ballots, Array]:
    """One row for each distinct ballot, if that leaves far fewer, as in an election."""
    if (m := len(weights)) <= _FEWEST_MERGED_ROWS:
        return ballots, weights
    host = jax.tree.map(on_host, ballots)
    # Sorting by a hash brings equal rows together. A collision only keeps some apart.
    factors = np.random.default_rng(0).integers(2**63, size=(2, ballots.n))
    tables = [host.items] if host.ends is None else [host.items, host.ends]
    hashes = host.lengths + sum(
        np.einsum("mn,n->m", t, f) for t, f in zip(tables, factors, strict=False)
    )
    order = np.argsort(hashes, kind="stable")
    differs = np.diff(hashes[order]) != 0
    if 2 * differs.sum() > m:
        return ballots, weights
    for table in (host.lengths[:, None], *tables):
        differs |= np.diff(table[order], axis=0).any(axis=1)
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

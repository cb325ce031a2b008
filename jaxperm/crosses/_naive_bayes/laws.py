"""The law of a log-likelihood ratio under each class, on a grid, and sums of them.

Masses are `(2, ...)`: those of class 0, then those of class 1. A level seen in one
class only has an infinite ratio and is never ranked wrongly, so it is left out, and
what is measured is the error 1 - AUC. Every sum has terms of one sign, which keeps
rounding relative; an FFT would not.
"""

import dataclasses
import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.pytrees import pytree
from jaxperm._base.sums import tally
from jaxperm._base.xla import vary_with

# Beyond these numbers of points, a law is better treated as dense.
_MOST_SHIFTS = 64
_MOST_PAIRED_POINTS = 512
_SHIFTS_PER_STEP = 8
_THRESHOLDS = [2.0**power for power in range(-5, 5)]
# How often a mass can be rounded as its column is normalised and put on the grid.
_ROUNDINGS_TO_PLACE = 16


class Law(NamedTuple):
    """Masses `(2, T)` at `(T,)` signed numbers of grid steps from 0."""

    offsets: Array
    masses: Array


@pytree
@dataclasses.dataclass(frozen=True)
class Grid:
    """The points -half, ..., half, spread over the ratios from -limit to limit."""

    limit: Array
    half: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(cls, size: int, spread: Array) -> Self:
        """At most `size` points, for columns whose `spread`s add up to at most this.

        Any limit gives valid bounds. This one cuts off less mass than one point holds.
        """
        (reach, mean, square), tails = jnp.split(lax.stop_gradient(spread), [3])
        rare = (tails > 0.25 / size).sum().clip(max=len(_THRESHOLDS) - 1)
        jump = jnp.asarray(_THRESHOLDS, spread.dtype)[rare]
        likely = mean + jnp.sqrt(3 * math.log(size) * square) + jump
        # Beyond L, one of the classes has at most exp(-L) of its mass.
        limit = jnp.minimum(reach, likely).clip(1e-6, 1.5 * math.log(size))
        return cls(limit, (size - 1) // 2)

    @property
    def points(self) -> int:
        return 2 * self.half + 1

    def place(self, masses: Array) -> tuple[Law, Law]:
        """Two laws, one less and one more informative than a column's `(2, V)` masses.

        The first rounds each level to the nearest point. The second splits it between
        its two neighbours, in parts that have exactly their ratios; merging the parts
        gives the column back.
        """
        step = self.limit / self.half
        ratios, masses = finite_ratios(masses)
        where = (ratios / step).clip(-self.half, self.half)
        rounded = Law(jnp.round(where).astype(jnp.int32), masses)
        below = jnp.minimum(jnp.floor(where), self.half - 1)
        down, up = (where - below) * step, (below + 1 - where) * step
        masses = self._cap_ratios(masses) / jnp.expm1(step)
        low = masses * jnp.stack([jnp.expm1(up) * jnp.exp(down), jnp.expm1(up)])
        high = masses * jnp.stack([jnp.expm1(down), jnp.expm1(down) * jnp.exp(up)])
        offsets = jnp.concatenate([below, below + 1]).astype(jnp.int32)
        return rounded, Law(offsets, jnp.concatenate([low, high], axis=1))

    def dense(self, law: Law) -> Array:
        """The `(2, points)` masses at every point."""
        index = law.offsets + self.half
        return jax.vmap(lambda masses: tally(index, masses, self.points))(law.masses)

    def add(self, sums: Array, column: Array) -> Array:
        """Adds a column to the `(2, 2, points)` rounded and split laws of a sum."""
        rounded, split = (
            self._fold(self._convolve(masses, law))
            for masses, law in zip(sums, self.place(column), strict=True)
        )
        return jnp.stack([rounded, self._cap_ratios(split)])

    def roundings(self, width: int, levels: Array) -> Array:
        """How often `add` can round a mass, for a column with so many finite levels."""
        if 2 * width > _MOST_SHIFTS:
            depth = 2 * math.isqrt(self.points) + _ROUNDINGS_TO_PLACE
        else:
            depth = 2 * width // _SHIFTS_PER_STEP + _SHIFTS_PER_STEP.bit_length() + 1
        # Adding a zero does not round.
        return _ROUNDINGS_TO_PLACE + jnp.minimum(4 * levels, depth)

    def error_curve(self, masses: Array) -> Array:
        """The error of a dense law if class 0 gains a lead of -2·half, ..., 2·half."""
        gaps = _correlate(masses)[::-1]
        return jnp.cumsum(gaps) - gaps / 2

    def error_with(self, curve: Array, law: Law) -> Array:
        """The error of the sum of `law` and the law that has this `error_curve`."""
        if len(law.offsets) > _MOST_PAIRED_POINTS:
            return (_correlate(self.dense(law)) * curve).sum()
        lead = law.offsets[:, None] - law.offsets[None, :] + 2 * self.half
        return (law.masses[0] * (curve[lead] * law.masses[1][None]).sum(axis=1)).sum()

    def _convolve(self, masses: Array, law: Law) -> Array:
        if len(law.offsets) > _MOST_SHIFTS:
            return jax.vmap(_convolve_dense)(masses, self.dense(law))
        padded = jnp.pad(masses, [(0, 0), (2 * self.half, 2 * self.half)])
        size = 2 * self.points - 1

        def shift(total: Array, some: Law) -> tuple[Array, None]:
            terms = [
                mass[:, None] * lax.dynamic_slice_in_dim(padded, start, size, axis=1)
                for start, mass in zip(
                    self.half - some.offsets, some.masses, strict=True
                )
            ]
            # In pairs, which rounds each term least often.
            while len(terms) > 1:
                terms = [*map(jnp.add, terms[::2], terms[1::2])]
            return total + terms[0], None

        extra = -len(law.offsets) % _SHIFTS_PER_STEP
        steps = Law(
            jnp.pad(law.offsets, (0, extra)).reshape(-1, _SHIFTS_PER_STEP),
            jnp.pad(law.masses.T, [(0, extra), (0, 0)]).reshape(
                -1, _SHIFTS_PER_STEP, 2
            ),
        )
        return lax.scan(
            shift, vary_with(jnp.zeros_like(padded[:, :size]), *law), steps
        )[0]

    def _fold(self, masses: Array) -> Array:
        """Moves what a convolution put beyond the grid to its two ends."""
        below, inside, above = jnp.split(masses, [self.half + 1, 3 * self.half], axis=1)
        ends = [tail.sum(axis=1, keepdims=True) for tail in (below, above)]
        return jnp.concatenate([ends[0], inside, ends[1]], axis=1)

    def _cap_ratios(self, masses: Array) -> Array:
        """Splits a ratio beyond the limit between the limit and infinity."""
        return jnp.minimum(masses, masses[::-1] * jnp.exp(self.limit))


def finite_ratios(masses: Array) -> tuple[Array, Array]:
    """Log-likelihood ratios and masses, both 0 for a level that lacks a class."""
    finite = (masses > 0).all(axis=0, keepdims=True)
    logs = jnp.log(jnp.where(finite, masses, 1))
    return logs[1] - logs[0], jnp.where(finite, masses, 0)


def spread(masses: Array) -> Array:
    """How far a column's finite ratios reach, as figures that add up over columns.

    They are the largest size, the mean, the mean square, and the mass beyond each of
    `_THRESHOLDS`, under the class that makes each greatest.
    """
    ratios, masses = finite_ratios(masses)
    beyond = jnp.abs(ratios)[None] > jnp.asarray(_THRESHOLDS, ratios.dtype)[:, None]
    terms = jnp.vstack([ratios, ratios**2, beyond.astype(ratios.dtype)])
    sums = jnp.abs((terms[:, None] * masses[None]).sum(axis=-1)).max(axis=1)
    return jnp.append(jnp.abs(ratios).max(), sums)


def error(masses: Array) -> Array:
    """1 - AUC for a dense law."""
    return (masses[0] * (jnp.cumsum(masses[1]) - masses[1] / 2)).sum()


def _correlate(masses: Array) -> Array:
    """The law of class 0's point less class 1's."""
    return _convolve_dense(masses[0], masses[1, ::-1])


def _convolve_dense(a: Array, b: Array) -> Array:
    """The full convolution of two vectors of one length, as a matrix product."""
    size = len(a)
    width = math.isqrt(size - 1) + 1
    pieces = jnp.pad(b, (0, width * width - size)).reshape(width, width)
    shifted = _stagger(jnp.broadcast_to(a, (width, size)), 1)
    parts = jnp.matmul(pieces, shifted, precision=lax.Precision.HIGHEST)
    return _stagger(parts, width).sum(axis=0)[: 2 * size - 1]


def _stagger(rows: Array, step: int) -> Array:
    """Moves row i to the right by i · step."""
    count, size = rows.shape
    length = size + (count - 1) * step
    padded = jnp.pad(rows, [(0, 0), (0, count * step)])
    return padded.ravel()[: count * length].reshape(count, length)

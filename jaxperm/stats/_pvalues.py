"""Chooses the tail for each pair of samples: exact, SciPy's, or corrected for ties."""

import dataclasses
import math
from typing import Literal

import jax.numpy as jnp
from jax import Array, lax

from jaxperm._pairs.correlations import Moments
from jaxperm.stats import _exact, _tails

Alternative = Literal["two-sided", "less", "greater"]
Method = Literal["auto", "exact", "asymptotic"]

# SciPy's threshold for Kendall's exact test.
MOST_SHORT = 33
MOST_EXACT_RHO = 12
# From here on, Hill's series for Student's tail has all the digits that a test needs.
_FEWEST_FOR_SERIES = 1000


@dataclasses.dataclass(frozen=True)
class Test:
    """The static options of a correlation test.

    Attributes:
      is_rho: whether it is Spearman's, not Kendall's.
      sizes: the numbers of items that two samples may share.
    """

    is_rho: bool
    alternative: Alternative
    method: Method
    sizes: range

    def pvalues(self, moments: Moments, *, correct: bool) -> tuple[Array, Array]:
        """The p-values and their logarithms. With `correct`, ties are allowed for."""
        two_sided = jnp.where(moments.z < 0, -1.0, 1.0)
        side = {"greater": 1.0, "less": -1.0}.get(self.alternative, two_sided)
        # Turned so that the upper tail is the one that counts.
        moments = moments._replace(z=side * moments.z, skewness=side * moments.skewness)
        log_p = self._approximate(moments, correct)
        if self.method != "asymptotic":
            log_p = self._with_exact(moments, log_p)
        is_known = ~jnp.isnan(moments.value) & (moments.items >= 2 + self.is_rho)
        log_p = jnp.where(is_known, jnp.minimum(log_p, 0), jnp.nan)
        return jnp.exp(log_p), log_p

    @property
    def _sides(self) -> float:
        return 2.0 if self.alternative == "two-sided" else 1.0

    def _approximate(self, moments: Moments, correct: bool) -> Array:
        value, items, z, minority, skewness, _, step = moments
        # SciPy's tail serves long samples with few ties, and Kendall's untied ones.
        is_plain = jnp.where(
            items > MOST_SHORT, minority >= -1, (minority >= 0) & (not self.is_rho)
        ) | (not correct)
        # A discrete statistic is as large as z from half a step before it.
        start = jnp.where(is_plain, z, z - step / 2)
        deviate, direction = abs(start), jnp.where(start < 0, -1.0, 1.0)
        if self.is_rho:
            r, freedom = _tails.as_student(deviate, moments)
            r = jnp.where(is_plain, abs(value), r)
            deviate = _tails.student_deviate(r, jnp.where(is_plain, items - 2, freedom))
        factor: Array | float = self._sides
        if correct:
            tied = _tails.tied_deviate(deviate, direction * skewness, moments)
            deviate = jnp.where(is_plain, deviate, tied)
        if correct and self.alternative == "two-sided":
            # The shorter tail is seldom reached, so the longer gets more of the level.
            shorter = 0.5 / (1 + 4 * jnp.where(is_plain, 0, skewness) ** 2)
            factor = 1 / jnp.where(skewness > 0, 1 - shorter, shorter)
        # Two short loops are quicker on a CPU than one long one.
        deviate = lax.optimization_barrier(direction * deviate)
        log_p = _tails.log_normal_tail(deviate, factor)
        if not self.is_rho or self.sizes.start >= _FEWEST_FOR_SERIES:
            return log_p
        tail = _tails.log_correlation_tail(value, items)
        return jnp.where(is_plain, self._from_tails(z, tail, tail), log_p)

    def _with_exact(self, moments: Moments, log_p: Array) -> Array:
        _, items, z, minority = moments[:4]
        distances, most = (minority, minority - 1), self.sizes[-1]
        if self.method == "auto":
            most = min(most, MOST_EXACT_RHO if self.is_rho else MOST_SHORT)
        if not self.is_rho:
            # At any size, 1 order has no inversion and n have at most one.
            few = (
                jnp.where(d < 0, -jnp.inf, -_tails.log_factorial(items - d))
                for d in distances
            )
            is_extreme = (minority >= 0) & (minority <= 1)
            log_p = jnp.where(is_extreme, self._from_tails(z, *few), log_p)
        if sizes := range(max(self.sizes.start, 2), most + 1):
            law = _exact.squared_differences if self.is_rho else _exact.inversions
            listed = (_exact.log_cdf(law, d, items, sizes) for d in distances)
            is_listed = (minority >= 0) & (items <= most)
            log_p = jnp.where(is_listed, self._from_tails(z, *listed), log_p)
        return (
            jnp.where(minority < 0, jnp.nan, log_p) if self.method == "exact" else log_p
        )

    def _from_tails(self, z: Array, tail: Array, beyond: Array) -> Array:
        """From the log chances of a value as far out as z on its side, and further."""
        upper = jnp.where(z > 0, tail, jnp.log1p(-jnp.exp(beyond)))
        return upper + math.log(self._sides)

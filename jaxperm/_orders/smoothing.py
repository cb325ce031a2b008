"""Smooth signs of differences, which make functions of an order differentiable."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Literal, Self, get_args

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.choices import choose
from jaxperm._base.linear import linear
from jaxperm._base.pairing import broadcasting_map
from jaxperm._base.pytrees import pytree
from jaxperm._base.steps import map_rows
from jaxperm._base.xla import scatter_rows, take_rows, vary_with
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Missing, Orders, to_orders
from jaxperm._native import bridge
from jaxperm._pairs.statistics import fix_rounding
from jaxperm._pairs.sweeps import SATURATED, Curve, SortedList, pair_sums
from jaxperm._sorting.sort import sort, starts

Noise = Literal["uniform", "logistic"]

# In pure JAX, longer lists are sorted, and shorter ones are quicker pair by pair.
_MOST_ITEMS_UNSORTED = 512


@pytree
@dataclasses.dataclass(frozen=True)
class Smoothing:
    """A width, which may be traced, and the shape of the smooth sign.

    If `missing` gives NaN a meaning, prepared values hold infinity in its place. Its
    sign against a present item is then ±1 for `"last"`, and otherwise 0.
    """

    width: Array
    noise: Noise = dataclasses.field(metadata={"static": True})
    missing: Missing = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        smoothing: ArrayLike | None,
        noise: Noise,
        n: int,
        missing: Missing = "propagate",
        *,
        by_sorting: bool = False,
    ) -> Self | None:
        """Checks the two options, for a job on n items that may be O(n log n)."""
        checks.check_option(noise, "noise", get_args(Noise))
        if smoothing is None:
            return None
        limits.check_smoothed_items(n, by_sorting)
        width = checks.as_nonnegative_scalar(
            smoothing, "smoothing", checks.float_dtype()
        )
        return cls(width, noise, missing)

    def _is_hard(self, values: Array) -> Array:
        """Whether the width is too small to divide `values` by, and counts as 0."""
        return ~(self.width.astype(values.dtype) >= jnp.finfo(values.dtype).tiny)

    def mark_if_bad(self, result: Array) -> Array:
        """Gives NaN throughout if a traced width is negative or not finite."""
        good = (self.width >= 0) & jnp.isfinite(self.width)
        # A product, so that the gradient is NaN too.
        return result * jnp.where(good, 1, jnp.nan)

    def prepare(self, values: Array, orders: Orders) -> Array:
        """The values for `sign`. At width 0, ranks spaced so that signs are ±1."""

        def ranks() -> Array:
            return starts(orders).astype(values.dtype) * SATURATED

        finite = lax.cond(self._is_hard(values), ranks, lambda: jnp.nan_to_num(values))
        if self.missing == "propagate":
            return finite
        return jnp.where(orders.missing, jnp.inf, finite)

    def magnify(self, values: Array) -> Array:
        """Enlarges prepared samples whose signs are too small to square.

        Such signs are proportional to the differences, so no cosine changes.
        """
        fixed = lax.stop_gradient(values)
        low = fixed.min(axis=-1, keepdims=True)
        if self.missing == "omit":
            fixed = jnp.where(is_present(fixed), fixed, low)
        extent = fixed.max(axis=-1, keepdims=True) - low
        least = (
            lax.stop_gradient(self.width).astype(values.dtype)
            * jnp.finfo(values.dtype).eps
        )
        small = (extent > 0) & (extent < least)
        return (values - jnp.where(small, low, 0)) * jnp.where(small, least / extent, 1)

    def sign(self, first: Array, second: Array) -> Array:
        """g((second - first) / width), for prepared values."""
        if self.missing == "propagate":
            return self._sign(first, second)
        a, b = is_present(first), is_present(second)
        sign = self._sign(jnp.where(a, first, 0), jnp.where(b, second, 0))
        absent = a.astype(sign.dtype) - b.astype(sign.dtype)
        return jnp.where(a & b, sign, absent if self.missing == "last" else 0)

    def _sign(self, first: Array, second: Array) -> Array:
        width = jnp.where(self._is_hard(first), 1, self.width.astype(first.dtype))
        # The width's derivative enters through a factor of 1, after the clip. The
        # derivative of a quotient squares the width, and gives 0 · ∞ when it is tiny.
        fixed = lax.stop_gradient(width)
        t = _clip((second - first) * (1 / fixed), SATURATED)
        t = t * (1 / (1 + (width - fixed) / fixed))
        if self.noise == "logistic":
            return jnp.tanh(t / 2)
        t = _clip(t, 1)
        return t * (2 - jnp.abs(t))

    def before(self, first: Array, second: Array) -> Array:
        """(1 + sign)/2, a smooth `first < second`. At width 0, a tie gives 0."""
        sign = self.sign(first, second)
        return jnp.where(self._is_hard(first), sign * (1 + sign), 1 + sign) / 2

    def centred_ranks(self, values: Array, mask: Array | None = None) -> Array:
        """For each item in `mask`, the sum of its signs against the others there."""
        mask = jnp.ones_like(values, bool) if mask is None else mask
        if self.missing == "propagate":
            return _sign_sums(*self.among(values, mask))
        present = is_present(values)
        sums = _sign_sums(*self.among(jnp.where(present, values, 0), mask & present))
        if self.missing != "last":
            return sums
        before, after = (
            (mask & side).sum(-1, values.dtype, keepdims=True)
            for side in (present, ~present)
        )
        return jnp.where(present, sums - after, before)

    def among(self, values: Array, mask: Array) -> tuple[Array, "Smoothing", Array]:
        """The first operands of a native routine, for finite prepared values."""
        width = jnp.where(self._is_hard(values), 1, self.width.astype(values.dtype))
        smoothing = Smoothing(width, self.noise, "propagate")
        return vary_with(values, width, mask), smoothing, mask

    def sum_signs(self, values: Array, levels: Array | None, weights: Array) -> Array:
        """Σ weights[k, i] · sign(values[i], values[j]), as `(k, n)`, in O(n log n).

        The list is one from `among`. With levels, only the i below j's level count.
        """
        orders = to_orders(values)
        items, first = sort(orders, "items", "group_start_by_position")
        values, levels, weights = jax.tree.map(
            lambda a: take_rows(a, items), (values, levels, weights.T)
        )
        curve, ordered = (
            Curve(self.noise == "logistic"),
            SortedList(values, self.width, levels),
        )
        sums = jax.vmap(functools.partial(pair_sums, curve, ordered))(weights.T)
        if levels is None:  # Rounding must not set tied items apart.
            sums = fix_rounding(sums, sums[:, first])
        return jax.vmap(functools.partial(scatter_rows, items))(sums)

    def native_options(self, values: Array) -> list[int]:
        return [values.ndim, self.noise == "logistic"]

    def ranks(self, values: Array, mask: Array | None = None) -> Array:
        """For each item, the sum of (1 + sign)/2 over the others in `mask`."""
        count = (
            values.shape[-1]
            if mask is None
            else mask.sum(-1, values.dtype, keepdims=True)
        )
        return (self.centred_ranks(values, mask) + (count - 1)) / 2

    def positions(self, values: Array) -> Array:
        """As `ranks`, but at width 0 tied items share their smallest position."""
        own = self.before(values, values)
        return _sum_against_all(self.before, values, None) - own

    def share(self, values: Array, amounts: list[Array]) -> list[Array]:
        """For each item, the mean of each amount over the items of nearby value."""

        def nearness(first: Array, second: Array) -> Array:
            return 1 - self.sign(first, second) ** 2

        total = _sum_against_all(nearness, values, None)
        return [_sum_against_all(nearness, values, a) / total for a in amounts]


def is_present(prepared: Array) -> Array:
    return prepared < jnp.inf


def working_size(values: Array, *_: object) -> int:
    """What a call holds at once to smooth these samples, for `bounded_under_vmap`."""
    n = values.shape[-1]
    return values.size * (min(n, 128) if n <= _MOST_ITEMS_UNSORTED else 16)


def _signs_in_jax(values: Array, smoothing: Smoothing, mask: Array) -> Array:
    if values.shape[-1] <= choose("most_unsorted", _MOST_ITEMS_UNSORTED):
        return jnp.where(mask, _sum_against_all(smoothing.sign, values, mask), 0)

    def one_list(values: Array, mask: Array) -> Array:
        return smoothing.sum_signs(values, None, mask[None].astype(values.dtype))[0]

    return jnp.where(mask, broadcasting_map(one_list, values, mask), 0)


def _sign_changes_in_jax(
    values: Array, smoothing: Smoothing, mask: Array, change: Array
) -> Array:
    return jax.jvp(lambda v: _signs_in_jax(v, smoothing, mask), [values], [change])[1]


def _by_item(
    name: str,
    pure: Callable[..., Array],
    values: Array,
    smoothing: Smoothing,
    *rest: Array,
) -> Array:
    result = jax.ShapeDtypeStruct(values.shape, values.dtype)
    options = smoothing.native_options(values)
    return bridge.call(name, options, result, pure, values, smoothing, *rest)


def _signs(values: Array, smoothing: Smoothing, mask: Array) -> Array:
    return _by_item("signs", _signs_in_jax, values, smoothing, mask)


def _signs_with_change(change: Array, *point: Any) -> tuple[Array, Array]:
    # The Jacobian is symmetric, so one routine serves both modes.
    def times_jacobian(point: Any, change: Array) -> Array:
        return _by_item("sign_changes", _sign_changes_in_jax, *point, change)

    sums = _sign_sums(*point)
    return sums, linear(times_jacobian, times_jacobian, point, change, like=sums)


_sign_sums = bridge.with_shortcut(_signs, _signs_with_change)


def _sum_against_all(
    term: Callable[[Array, Array], Array], values: Array, weights: Array | None
) -> Array:
    """For each item j, Σ weights[i] · term(values[i], values[j]). A mask serves too."""
    n = values.shape[-1]

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def some(items: Array) -> Array:
        terms = term(values[None], jnp.moveaxis(values, -1, 0)[items][..., None])
        if weights is not None:
            terms *= weights[None].astype(terms.dtype)
        return terms.sum(axis=-1)

    return jnp.moveaxis(map_rows(some, n, 64 * values.size), 0, -1)


def _clip(t: Array, bound: int) -> Array:
    # Cheaper to differentiate than `jnp.clip`, which shares the derivative at ties.
    return jnp.where(
        jnp.abs(t) < bound, t, lax.stop_gradient(jnp.clip(t, -bound, bound))
    )

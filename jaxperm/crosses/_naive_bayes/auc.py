"""auc* for columns that are independent given the label."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.sums import Axes, tally
from jaxperm._base.xla import vary_with
from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.labels import as_classes
from jaxperm.crosses._data.arguments import (
    as_columns,
    as_distributions,
    as_rows,
)
from jaxperm.crosses._metrics.auc import to_probabilities
from jaxperm.crosses._metrics.rows import LabelledRows
from jaxperm.crosses._naive_bayes.laws import spread
from jaxperm.crosses._naive_bayes.product import Bounds, Product

GRID_SIZE = 4096
_LARGEST_GRID = 2**17
_MOST_PROBABILITIES = 2**28


def class_conditionals(
    codes: ArrayLike,
    y: ArrayLike,
    *,
    num_levels: int | None = None,
    prior: ArrayLike = 0.0,
    sample_weight: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """The distribution of every column given each label, in O(m·d).

    Args:
      codes: integers that are not negative, `(m, d)`.
      y: two numbers or booleans, `(m,)`. The larger is the positive class.
      num_levels: V, a static bound on the codes. It is needed under `jit`, and is
        otherwise the largest code plus 1. d·V may be at most 2**28.
      prior: the weight added to each level that occurs, as in `log_likelihood_ratio`.
      sample_weight: how much each row counts, `(m,)`.

    Returns:
      `(p1, p0)`, each `(d, V)` with rows that sum to 1. Under `jit`, a column with a
      code out of range is NaN, and for any other bad value all are.

    Examples:
      >>> p1, p0 = jaxperm.crosses.class_conditionals([[0], [1], [2]], [1, 1, 0])
      >>> print(p1, p0)
      [[0.5 0.5 0. ]] [[0. 0. 1.]]
    """
    given = codes
    data = as_rows(codes, y, sample_weight)
    codes, classes = data.x, as_classes(data)
    if num_levels is None and checks.is_traced(codes):
        raise TypeError(
            "`num_levels` is needed when `codes` is traced, as under `jit`."
        )
    needed = 1 if checks.is_traced(codes) else int(codes.max()) + 1
    size = needed if num_levels is None else checks.as_count(num_levels, "num_levels")
    if size < needed:
        raise ValueError(f"`num_levels` is {size:,}, but `codes` holds {needed - 1:,}.")
    if size * codes.shape[1] > _MOST_PROBABILITIES:
        raise ValueError(
            f"`codes` has {codes.shape[1]:,} columns of up to {size:,} levels, and the "
            f"limit is {_MOST_PROBABILITIES:,} in all. `encode` numbers levels without "
            "gaps, and `search` does not pad one column to another's width."
        )
    if checks.would_narrow(codes):
        codes = codes.astype(np.int32)
    rows = LabelledRows.of(classes, None, None, prior)
    operands = checks.to_device_of(jax.device_put((codes, rows, classes.bad)), given)
    return _class_conditionals(*operands, size)


def naive_bayes_auc(
    p1: ArrayLike,
    p0: ArrayLike,
    mask: ArrayLike | None = None,
    *,
    grid_size: int = GRID_SIZE,
) -> Bounds:
    """Certified bounds on auc* for columns that are independent given the label.

    auc* depends only on the law of the summed log-likelihood ratios, a convolution.
    Rounding each ratio to a grid gives the AUC of one score, which is a lower bound.
    Splitting each level between its two grid points reveals more than the column does,
    which gives an upper bound. A product of at most `grid_size` cells is enumerated
    exactly. Both bounds are widened by an allowance for rounding.

    A masked column costs O(V · grid_size), and at most O(V + grid_size²). In a
    derivative, a mass of 0 is held fixed.

    Args:
      p1: each column's distribution given label 1, or its counts, `(d, V)`.
      p0: the same given label 0.
      mask: d booleans or column numbers, which may be traced. By default, all columns.
      grid_size: from 3 to 2**17, static under `jit`. The default keeps the bounds
        within 1e-3 on ordinary data, and a larger one tightens them. With hundreds of
        weak columns, most of the gap is float32 rounding, which x64 removes.

    Returns:
      `Bounds`, two scalars in [½, 1]. Under `jit`, NaN for a bad masked column.

    Examples:
      >>> p1, p0 = jnp.tile(jnp.array([[[0.6, 0.4]], [[0.4, 0.6]]]), (1, 50, 1))
      >>> lower, upper = jaxperm.crosses.naive_bayes_auc(p1, p0)
      >>> print(f"{lower:.3f} {upper:.3f}")
      0.978 0.978
    """
    p1, p0, _ = as_distributions(p1=p1, p0=p0)
    if p1.ndim != 2 or not len(p1):
        raise ValueError(
            f"`p1` and `p0` must have shape (columns, levels), but have {p1.shape}."
        )
    columns = np.ones(len(p1), bool) if mask is None else mask
    chosen, bad = _as_mask(
        checks.to_device(as_columns(columns, "mask", len(p1))), len(p1)
    )
    return _naive_bayes_auc(p1, p0, chosen, bad, as_grid_size(grid_size))


def as_grid_size(value: int) -> int:
    size = checks.as_count(value, "grid_size")
    if not 3 <= size <= _LARGEST_GRID:
        raise ValueError(
            f"`grid_size` must lie in 3..{_LARGEST_GRID:,}, but is {size:,}."
        )
    return size


def conditionals(codes: Array, rows: LabelledRows, size: int, axes: Axes = ()) -> Array:
    """The `(2, size)` distributions of one column given label 0 and label 1."""
    counts = tally(rows.group * size + codes, rows.weights, 2 * size, axes)
    counts = counts.reshape(2, size).astype(rows.dtype)
    extra = jnp.where(
        counts.any(axis=0), rows.prior.astype(rows.dtype) / counts.sum(), 0
    )
    return to_probabilities(to_probabilities(counts) + extra[None])


@jax.jit(static_argnums=1)
def _as_mask(columns: Array, count: int) -> tuple[Array, Array]:
    """A mask, and whether a traced column number is out of range."""
    if columns.dtype == bool:
        return jnp.asarray(columns), jnp.asarray(False)
    mask = jnp.zeros(count, bool).at[columns.astype(np.int32)].set(True)
    return mask, jnp.any((columns < 0) | (columns >= count))


@jax.jit(static_argnums=3)
def _class_conditionals(
    codes: Array, rows: LabelledRows, bad: Array, size: int
) -> tuple[Array, Array]:
    def one(column: Array) -> Array:
        narrow = column.astype(jnp.int32)
        good = (narrow.astype(column.dtype) == column) & (narrow >= 0) & (narrow < size)
        good = good.all() & ~bad & (rows.prior >= 0)
        return jnp.where(good, conditionals(narrow, rows, size), jnp.nan)

    both = lax.map(one, codes.T)
    return both[:, 1], both[:, 0]


@jax.jit(static_argnums=4)
def _naive_bayes_auc(
    p1: Array, p0: Array, mask: Array, bad: Array, size: int
) -> Bounds:
    columns = jnp.where(mask[:, None, None], jnp.stack([p0, p1], axis=1), 1)
    # The grid has no place for an infinite ratio, and so no derivative in a zero.
    columns = to_probabilities(jnp.where(columns == 0, 0, columns))
    product = Product.empty(size, jax.vmap(spread)(columns).sum(axis=0))

    def step(product: Product, masked: tuple[Array, Array]) -> tuple[Product, None]:
        chosen, column = masked
        return lax.cond(chosen, lambda: product.times(column), lambda: product), None

    bounds = lax.scan(step, vary_with(product, mask, columns), (mask, columns))[
        0
    ].bounds()
    bad |= jnp.isnan(columns).any()
    return Bounds(*(jnp.where(bad, jnp.nan, bound) for bound in bounds))

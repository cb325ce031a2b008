"""Kernels that compare each item's position, in O(n) for each pair of samples."""

import math
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.pairing import pairable
from jaxperm._base.steps import map_rows
from jaxperm._base.xla import take_rows
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import Orders
from jaxperm._kernels.omitted import of_shared_items
from jaxperm._kernels.operands import Operands
from jaxperm._kernels.sparse import takes_sparse
from jaxperm._orders.smoothing import Noise
from jaxperm._pairs.correlations import correlate, correlation_of_rows, rho_by_products
from jaxperm._pairs.count import digits
from jaxperm._pairs.products import symmetrized
from jaxperm._sorting.sort import sort

# A smaller job is one native call, which leaves XLA nothing to compile.
_MOST_TERMS_IN_ONE_CALL = 2**15


def position_kernel(
    x: ArrayLike, y: ArrayLike | None = None, *, degree: int = 1, paired: bool = False
) -> Array:
    """The inner product of two `permutation_matrix`es, to the power `degree`.

    Without ties, it counts the items that stand at the same position in both
    samples. It is the kernel of SUQUAN's embedding Π, and of the Kronecker powers of
    Π. An entry costs O(n), after each sample is sorted.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`.
      y: `(n,)` or `(p, n)`; by default, `x`.
      degree: an integer ≥ 1, static under `jit`.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Floats shaped as `jnp.inner(x, y)`; NaN for a sample with NaN.

    Examples:
      >>> print(jaxperm.position_kernel([1, 2, 3, 4], [1, 2, 4, 3], degree=3))
      8.0

    References:
      Le Morvan and Vert, Supervised quantile normalisation, 2017.
    """
    degree = checks.as_count(degree, "degree")
    return _position_kernel(
        Operands.of(x, y, most_items=limits.MOST_ITEMS, paired=paired), degree
    )


@takes_sparse
def spearman(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    smoothing: ArrayLike | None = None,
    noise: Noise = "uniform",
    missing: Literal["propagate", "last", "omit"] = "propagate",
    descending: bool = False,
    paired: bool = False,
) -> Array:
    """Spearman's rho: the correlation of two samples' average ranks, as in SciPy.

    An entry costs O(n), after each sample is sorted.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`, dense or SciPy sparse.
      y: `(n,)` or `(p, n)`; by default, `x`.
      smoothing: a width ≥ 0, in the units of the data, that makes the result
        differentiable in the data and in itself. With `"omit"`, an entry then costs
        O(n²).
      noise: the smooth sign's shape, `"uniform"` or `"logistic"`; see `rank`.
      missing: what NaN means. `"propagate"` gives NaN for that sample. `"last"` ties
        the missing items after all others. `"omit"` compares two samples on the items
        that both have, as pandas does; the result need not be positive semidefinite.
      descending: whether the largest value is the top. Only `"last"` depends on it.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      Values in [-1, 1], shaped as `jnp.inner(x, y)`. NaN for a constant sample.

    Examples:
      >>> print(f"{jaxperm.spearman([1, 2, 3, 4], [1, 2, 4, 3]):.4f}")
      0.8000
    """
    checks.check_option(missing, "missing", ("propagate", "last", "omit"))
    most = digits.MAX_ITEMS if missing == "omit" else limits.MOST_ITEMS
    operands = Operands.of(
        x,
        y,
        smoothing=smoothing,
        noise=noise,
        descending=descending,
        missing=missing,
        most_items=most,
        by_sorting=missing != "omit",
        paired=paired,
    )
    return (
        of_shared_items(operands, "rho") if missing == "omit" else _spearman(operands)
    )


@jax.jit(static_argnums=1)
@pairable
@bounded_under_vmap(Operands.working_size)
def _position_kernel(operands: Operands, degree: int) -> Array:
    def groups(orders: Orders) -> tuple[Array, Array, Array]:
        start, stop = sort(orders, "group_start_by_item", "group_stop_by_item")
        return start, stop, 1 / (stop - start).astype(operands.dtype)

    left, right = operands.each(groups)
    start, stop, density = right or left

    def row(number: Array) -> Array:
        own_start, own_stop, own_density = (take_rows(a, number)[None] for a in left)
        overlap = jnp.maximum(
            jnp.minimum(stop, own_stop) - jnp.maximum(start, own_start), 0
        )
        return (overlap.astype(operands.dtype) * (density * own_density)).sum(axis=-1)

    gram = map_rows(jax.vmap(row), len(left[0]), 16 * start.size)
    return operands.finish(
        (symmetrized(gram).gram if right is None else gram) ** degree
    )


@jax.jit
@pairable
@bounded_under_vmap(Operands.size_if_smoothed)
def _spearman(operands: Operands) -> Array:
    if (smoothing := operands.smoothing) is not None:
        values = operands.values_to_smooth(for_cosine=True)
        ranks = jax.tree.map(smoothing.centred_ranks, values)
        return operands.finish(correlation_of_rows(*ranks))
    entries, n = math.prod(operands.shape), operands.n
    if entries * n <= _MOST_TERMS_IN_ONE_CALL or (entries <= 4 and n <= 2**17):
        rho = correlate(*operands.rows, "rho", operands.dtype, omit=False)
    else:
        rho = rho_by_products(*operands.rows, operands.dtype)
    return rho.reshape(operands.shape)

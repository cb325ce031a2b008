"""Kendall's tau and Spearman's rho over the items that both samples have."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.pairing import pairable
from jaxperm._base.steps import sum_rows
from jaxperm._base.xla import inner
from jaxperm._kernels.operands import Operands
from jaxperm._orders.smoothing import Smoothing, is_present
from jaxperm._pairs import products, windows
from jaxperm._pairs.correlations import Correlation, correlate
from jaxperm._pairs.statistics import fraction_of, paired_cosine


@jax.jit(static_argnums=1)
@pairable
@bounded_under_vmap(Operands.working_size)
def of_shared_items(operands: Operands, correlation: Correlation) -> Array:
    if operands.smoothing is None:
        gram = correlate(*operands.rows, correlation, operands.dtype)
        return gram.reshape(operands.shape)
    x, y = operands.values_to_smooth(for_cosine=correlation != "tau-a")
    sums = _rank_sums if correlation == "rho" else _sign_sums
    gram, x_squared, y_squared = sums(operands.smoothing, x, x if y is None else y)
    if y is None:
        gram, y_squared = products.symmetrized(gram).gram, x_squared.T
    if correlation != "tau-a":
        return operands.finish(paired_cosine(gram, x_squared, y_squared))
    items = inner(*(is_present(v).astype(x.dtype) for v in (x, x if y is None else y)))
    return operands.finish(fraction_of(gram, items * (items - 1) / 2))


def _sign_sums(smoothing: Smoothing, x: Array, y: Array) -> list[Array]:
    """The product of the smooth signs, and their squares, over the shared pairs."""

    def term(firsts: list[Array], seconds: list[Array], valid: Array) -> list[Array]:
        (a, in_x), (b, in_y) = (
            (
                jnp.where(valid[None], smoothing.sign(first, second), 0),
                (is_present(first) & is_present(second)).astype(x.dtype),
            )
            for first, second in zip(firsts, seconds, strict=True)
        )
        return [inner(a, b), inner(a * a, in_y), inner(in_x, b * b)]

    return windows.sum_over_pairs(term, [x, y], products.window_width(len(x) + len(y)))


def _rank_sums(smoothing: Smoothing, x: Array, y: Array) -> list[Array]:
    """The same for the smoothed ranks, which each pair of samples has of its own."""
    (m, n), p = x.shape, len(y)
    in_x, in_y = (is_present(values).astype(x.dtype) for values in (x, y))

    def term(items: Array) -> list[Array]:
        def ranks(values: Array, in_other: Array) -> Array:
            """`(items, own samples, other samples)`; 0 unless both have the item."""
            own = values.T[items.clip(max=n - 1), :, None]
            among_shared = inner(smoothing.sign(values[None], own), in_other)
            counts = in_other.T.at[items].get(mode="fill", fill_value=0)
            return among_shared * counts[:, None]

        a, b = ranks(x, in_y), ranks(y, in_x).mT
        return [(a * b).sum(axis=0), (a * a).sum(axis=0), (b * b).sum(axis=0)]

    # Under `vmap` the shape omits the mapped samples, so it counts as at least 8,192.
    return sum_rows(term, n, 16 * max((m + p) * n + m * p, 2**13))

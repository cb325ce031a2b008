"""The kinds of pair weights, their checks, and their factors."""

import dataclasses
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxperm._base.pytrees import pytree
from jaxperm._base.xla import inner
from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.scales import exponent_of, scaled_down


@pytree
@dataclasses.dataclass(frozen=True)
class TopK:
    """What `top_k` returns."""

    k: int = dataclasses.field(metadata={"static": True})


@pytree
@dataclasses.dataclass(frozen=True)
class Additive:
    """What `additive` returns, with its `(n,)` weights `u`."""

    u: Array


@pytree
@dataclasses.dataclass(frozen=True)
class Multiplicative:
    """What `multiplicative` returns, with its `(n,)` weights `u`."""

    u: Array


@pytree
@dataclasses.dataclass(frozen=True)
class LowRank:
    """What `low_rank` returns, with its `(n, r)` factors `left` and `right`."""

    left: Array
    right: Array


Weights: TypeAlias = TopK | Additive | Multiplicative | LowRank


def as_pair_weights(
    weights: ArrayLike | Weights, n: int, *, diagonal: bool = False
) -> Array | Weights:
    """Checks weights for n items. An array keeps only its upper triangle."""
    if isinstance(weights, TopK):
        if weights.k > n:
            raise ValueError(
                f"`k` must lie in 1..{n}, the number of items, but is {weights.k}."
            )
        return weights
    if isinstance(weights, Weights):
        # They may have been made on another mesh than the one in use here.
        weights = jax.tree.map(lambda leaf: checks.as_array(leaf, "weights"), weights)
        for leaf in jax.tree.leaves(weights):
            if leaf.ndim != 1 + isinstance(weights, LowRank) or len(leaf) != n:
                raise ValueError(
                    f"`weights` must have one entry for each of the {n} positions, "
                    f"but has shape {leaf.shape}."
                )
        return weights
    matrix = as_square(weights, n)
    upper = checks.as_finite(jnp.triu(matrix, 1), "weights", ndim=2)
    if not diagonal:
        return upper
    message = "`weights` needs a finite diagonal, since `smoothing` interpolates it."
    checks.raise_if(~jnp.isfinite(jnp.diagonal(matrix)), message)
    return jnp.triu(matrix)


def as_square(weights: ArrayLike, n: int) -> Array:
    """An `(n, n)` array of weights, with its values unchecked."""
    if weights is None or isinstance(weights, str) or callable(weights):
        raise TypeError(
            "`weights` must be an array, or come from a call such as "
            f"`jaxperm.weights.top_k(3)`, but is {weights!r}."
        )
    matrix = checks.to_parameter(checks.as_array(weights, "weights"))
    if matrix.shape != (n, n):
        raise ValueError(
            f"`weights` must have shape ({n}, {n}), but has {matrix.shape}. For one "
            "weight a position, use `weights.additive` or `weights.multiplicative`."
        )
    return matrix


def to_unit_scale(weights: Array | Weights, dtype: DTypeLike) -> Array | Weights:
    """Scales the weights to at most 1, so that their fourth powers cannot overflow."""

    def scale(leaf: Array) -> Array:
        leaf = leaf.astype(dtype)
        return scaled_down(leaf, exponent_of(leaf, None))

    return jax.tree.map(scale, weights)


def factors(weights: Weights, n: int, dtype: DTypeLike) -> tuple[Array, Array]:
    """`(n, r)` arrays whose product `left @ right.T` is the matrix of weights."""
    if isinstance(weights, LowRank):
        return weights.left.astype(dtype), weights.right.astype(dtype)
    u = jnp.arange(n) < weights.k if isinstance(weights, TopK) else weights.u
    u = u.astype(dtype)[:, None]
    if isinstance(weights, Additive):
        return jnp.hstack([u, jnp.ones_like(u)]), jnp.hstack([jnp.ones_like(u), u])
    return u, u


def weight_matrix(weights: Array | Weights, n: int, dtype: DTypeLike) -> Array:
    """The `(n, n)` matrix of any weights."""
    if not isinstance(weights, Weights):
        return weights.astype(dtype)
    return inner(*factors(weights, n, dtype))

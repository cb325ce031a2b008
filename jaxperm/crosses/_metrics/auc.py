"""How well one column, or one score, tells two classes apart."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxperm._base import floats
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.labels import Classes, as_classes
from jaxperm._inputs.orders import Orders, to_orders
from jaxperm._inputs.scales import scaled_down
from jaxperm.crosses._data.arguments import Masses, as_distributions
from jaxperm.crosses._metrics.roc import gini, ratio_order


def commutator_tv(p1: ArrayLike, p0: ArrayLike) -> Array:
    """The total variation between p1 × p0 and p0 × p1, which is 2·auc* - 1.

    It is ½ Σ |p1[x] p0[y] - p0[x] p1[y]| over all x and y, found in O(V log V) by
    sorting on the likelihood ratio. At a kink, where two values have the same ratio or
    one has no mass, the derivative takes that of the absolute value to be 0.

    Args:
      p1: the distribution of a value given label 1, or its counts, `(..., V)`.
      p0: the same given label 0.

    Returns:
      Values in [0, 1], `(...)`. Under `jit`, NaN for masses that are negative, not
      finite or all zero.

    Examples:
      >>> print(jaxperm.crosses.commutator_tv([3, 1], [1, 3]))
      0.5
    """
    ones, zeros, _ = as_distributions(p1=p1, p0=p0)
    return _commutator_tv(ones, zeros)


def max_auc(p1: ArrayLike, p0: ArrayLike) -> Array:
    """auc*, the highest AUC of any score of a value: ½ + ½ `commutator_tv`.

    `log_likelihood_ratio` is a score that reaches it. It costs O(V log V).

    Args:
      p1: the distribution of a value given label 1, or its counts, `(..., V)`.
      p0: the same given label 0.

    Returns:
      Values in [½, 1], `(...)`. Under `jit`, NaN for bad masses.

    Examples:
      >>> print(jaxperm.crosses.max_auc([3, 1], [1, 3]))
      0.75
    """
    return _auc_of(commutator_tv(p1, p0))


def log_likelihood_ratio(
    p1: ArrayLike, p0: ArrayLike, *, prior: ArrayLike = 0.0
) -> Array:
    """log(p1/Σp1) - log(p0/Σp0), the score whose AUC is `max_auc`, in O(V).

    Args:
      p1: the distribution of a value given label 1, or its counts, `(..., V)`.
      p0: the same given label 0.
      prior: a mass to add to every value, shared between the classes as the totals
        are. It draws the scores of rare values towards 0.

    Returns:
      Scores, `(..., V)`. With no prior, a value of one class only has ±inf, with a
      derivative of 0. A value with no mass has 0. Under `jit`, NaN for bad masses.

    Examples:
      >>> print(jaxperm.crosses.log_likelihood_ratio([2, 2, 0, 0], [0, 2, 2, 0]))
      [ inf   0. -inf   0.]
    """
    masses = as_distributions(p1=p1, p0=p0)
    return _log_likelihood_ratio(
        masses, checks.as_nonnegative_scalar(prior, "prior", masses.ones.dtype)
    )


def mutual_information(counts1: ArrayLike, counts0: ArrayLike) -> Array:
    """Σ p(x, c) log₂(p(c | x) / p(c)) for a value x and its label c, in O(V).

    The slope at an empty count is infinite; the derivative leaves that term out, and
    stays finite.

    Args:
      counts1: how often each value has label 1, `(..., V)`.
      counts0: the same for label 0. The two totals set the balance of the classes.

    Returns:
      Bits, `(...)`. Under `jit`, NaN for bad counts.

    Examples:
      >>> print(jaxperm.crosses.mutual_information([5, 0], [0, 5]))
      1.0
    """
    masses = as_distributions(counts1=counts1, counts0=counts0, each_needs_mass=False)
    bits, empty = _mutual_information(masses)
    checks.raise_if(empty, "`counts1` and `counts0` are both all zeros.")
    return bits


def roc_auc(
    y: ArrayLike, scores: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> Array:
    """The chance that a positive row scores above a negative one, a tie counting ½.

    It costs O(m log m). It is differentiable in the weights, and flat in the scores.

    Args:
      y: two numbers or booleans, `(m,)`. The larger is the positive class.
      scores: real numbers, `(m,)`. Infinities are ordinary values.
      sample_weight: how much each row counts, `(m,)`.

    Returns:
      A scalar in [0, 1]. NaN if a score is NaN, and under `jit` for a label that has
      not two classes or for bad weights.

    Examples:
      >>> print(jaxperm.crosses.roc_auc([0, 1, 0, 1], [0.1, 0.4, 0.4, 0.8]))
      0.875
    """
    read = functools.partial(doors.samples, ndim=(1,))
    rows = doors.labelled_rows(scores, y, sample_weight, name="scores", read=read)
    scores, classes = rows.x, as_classes(rows)
    dtype = checks.float_dtype(scores, classes.weights)
    return _roc_auc(to_orders(scores), jax.device_put(classes)).astype(dtype)


def to_probabilities(masses: Array) -> Array:
    return masses / masses.sum(axis=-1, keepdims=True)


@jax.jit
@functools.partial(jnp.vectorize, signature="(v),(v)->()")
def _commutator_tv(p1: Array, p0: Array) -> Array:
    # A value with no mass ties with every other, so it acts through the totals alone.
    empty = (p1 == 0) & (p0 == 0)
    ones, zeros = jnp.where(empty, 0, p1), jnp.where(empty, 0, p0)
    kept = (1 - (p1 - ones).sum() / p1.sum()) * (1 - (p0 - zeros).sum() / p0.sum())
    value = kept * gini(ratio_order(p1, p0), ones, zeros)
    return value - jax.lax.stop_gradient(jnp.minimum(value, 0))


@jax.jit
def _auc_of(variation: Array) -> Array:
    return (1 + variation) / 2


@jax.jit
def _log_likelihood_ratio(masses: Masses, prior: Array) -> Array:
    *counts, exponent = masses.on_one_scale()
    total = (counts[0] + counts[1]).sum(axis=-1, keepdims=True)
    # A prior that dwarfs the masses must stay finite, and a prior of 0 must stay 0.
    most = jnp.finfo(prior.dtype).maxexp // 2
    exponent = jnp.where(
        prior > 0,
        jnp.maximum(exponent, floats.exponent(prior) - most),
        exponent.clip(-most),
    )
    share = scaled_down(prior, exponent) / total
    ones, zeros = (to_probabilities(p) + share for p in masses[:2])
    one_sided = (ones == 0) | (zeros == 0)
    ratio = jnp.log(jnp.where(one_sided, 1, ones)) - jnp.log(
        jnp.where(one_sided, 1, zeros)
    )
    limit = jnp.where(ones > zeros, jnp.inf, jnp.where(ones < zeros, -jnp.inf, 0))
    ratio = jnp.where(one_sided, limit, ratio)
    return jnp.where(jnp.isnan(ones + zeros), jnp.nan, ratio)


@jax.jit
def _mutual_information(masses: Masses) -> tuple[Array, Array]:
    """The bits, and whether there is no mass at all."""
    counts = jnp.stack(masses.on_one_scale()[:2], axis=-2)
    joint = counts / counts.sum(axis=(-2, -1), keepdims=True)
    empty = joint == 0
    cell, value, label = (
        jnp.where(empty, 1, p)
        for p in (joint, joint.sum(-2, keepdims=True), joint.sum(-1, keepdims=True))
    )
    bits = (joint * jnp.log2(cell / value / label)).sum(axis=(-2, -1))
    return bits - jax.lax.stop_gradient(jnp.minimum(bits, 0)), ~counts.any(
        axis=(-2, -1)
    )


@jax.jit
def _roc_auc(scores: Orders, classes: Classes) -> Array:
    weights = jnp.int32(1) if classes.weights is None else classes.weights
    ones, zeros = (
        jnp.where(c, weights, 0) for c in (classes.positive, ~classes.positive)
    )
    auc = (1 + gini(scores, ones, zeros)) / 2
    return jnp.where(classes.bad | scores.has_nan, jnp.nan, auc)

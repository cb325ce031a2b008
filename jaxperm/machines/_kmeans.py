"""k-means in a kernel's feature space."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.xla import dot
from jaxperm._inputs import checks, doors
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.scales import scaled_down
from jaxperm._seeds import as_num_starts, spread_out

# A smaller distance, in multiples of eps times the kernel, counts as 0.
_ROUNDING = 8


class Clusters(NamedTuple):
    """The result of `kernel_kmeans`.

    Attributes:
      labels: each sample's cluster, `(m,)`, numbered from the heaviest one.
      inertia: the weighted sum of the squared distances to the clusters' means.
    """

    labels: Array
    inertia: Array


def kernel_kmeans(
    gram: ArrayLike,
    k: int,
    *,
    key: Array,
    sample_weight: ArrayLike | None = None,
    num_starts: int = 10,
    max_steps: int = 300,
) -> Clusters:
    """Splits samples into k clusters, each close to its mean in the feature space.

    It runs Lloyd's algorithm from k-means++ starts, at O(m² k) a step, and keeps the
    best. A cluster that falls empty takes the sample that is farthest from its mean.

    Args:
      gram: the kernel of the samples with themselves, `(m, m)`.
      k: the number of clusters, at most that of the distinct samples.
      key: draws the starts.
      sample_weight: `(m,)`, not negative. Integers count as repeats of the samples.
      num_starts: how many times to run.
      max_steps: the most steps in a run.

    Returns:
      `Clusters`. Under `jit`, a bad value gives -1 and NaN.

    Examples:
      >>> gram = jaxperm.kendall([[1, 2, 3, 4], [4, 3, 2, 1], [2, 1, 3, 4]])
      >>> print(jaxperm.machines.kernel_kmeans(gram, 2, key=jax.random.key(0)).labels)
      [0 1 0]

    References:
      Jiao and Vert, The Kendall and Mallows kernels for permutations, 2018.
    """
    advice = "Cluster `jaxperm.features` with ordinary k-means."
    rows, bad = doors.gram(gram, None, sample_weight, advice=advice)
    checks.check_key(key)
    k, starts = checks.as_count(k, "k"), as_num_starts(num_starts)
    steps = checks.as_count(max_steps, "max_steps")
    too_many = (
        f"`k` is {k:,}, but `gram` has fewer distinct samples of positive weight."
    )
    if k > len(rows.x):
        raise ValueError(too_many)
    dtype = checks.float_dtype(rows.x)
    arrays = checks.as_floats(rows.x, dtype), *rows.weights.scaled(dtype)
    gram, weights, exponent = map(checks.to_device, arrays)
    clusters, enough = _cluster(
        gram, bad, weights, exponent, key, k, starts, min(steps, 2**30)
    )
    checks.raise_if(~enough, too_many)
    return clusters


@jax.jit(static_argnums=(5, 6, 7))
def _cluster(
    gram: Array,
    bad: Array,
    weights: Array,
    exponent: Array,
    key: Array,
    k: int,
    starts: int,
    steps: int,
) -> tuple[Clusters, Array]:
    # A sample of no weight may hold NaN, and then has no cluster.
    unusable = (~jnp.isfinite(gram) & (weights > 0)[None]).any(axis=1)
    gram = jnp.where(jnp.isfinite(gram), gram, 0)

    def run(key: Array) -> tuple[Array, Array, Array]:
        return _lloyd(*lax.stop_gradient((gram, weights)), key, k, steps)

    labels, inertias, enough = lax.map(run, jax.random.split(key, starts))
    labels = labels[inertias.argmin()]
    distances, sizes = _to_means(gram, weights, labels, k)
    inertia = scaled_down(_inertia(distances, weights, labels), -exponent[0])
    good = enough.all() & ~bad
    labels = jnp.where(good & ~unusable, jnp.argsort(jnp.argsort(-sizes))[labels], -1)
    return Clusters(labels.astype(int), jnp.where(good, inertia, jnp.nan)), enough.all()


def _lloyd(
    gram: Array, weights: Array, key: Array, k: int, steps: int
) -> tuple[Array, Array, Array]:
    """One run's labels and inertia, and whether there are k distinct samples."""
    own, clusters = jnp.diagonal(gram), jnp.arange(k, dtype=jnp.int32)

    def from_sample(row: Array) -> Array:
        squared = own + own[row] - 2 * gram[row]
        rounding = _ROUNDING * jnp.finfo(gram.dtype).eps * jnp.abs(own + own[row])
        return jnp.where(squared > rounding, squared, 0)

    State = tuple[Array, Array, Array]

    def step(state: State) -> State:
        labels, _, left = state
        distances, sizes = _to_means(gram, weights, labels, k)
        nearest = lax.argmin(distances, 1, jnp.int32)
        farthest = jnp.where(weights > 0, distances.min(axis=1), -jnp.inf).argmax()
        empty = lax.argmin(sizes, 0, jnp.int32)
        nearest = nearest.at[farthest].set(
            jnp.where(sizes[empty] > 0, nearest[farthest], empty)
        )
        left = jnp.where((nearest == labels).all(), 0, left - 1)
        return nearest, _inertia(distances, weights, labels), left

    seeds, enough = spread_out(key, weights, from_sample, k)
    labels = clusters[jax.vmap(from_sample)(seeds).argmin(axis=0)]
    first = labels, jnp.zeros_like(own[0]), jnp.int32(steps)
    labels, inertia, _ = lax.while_loop(lambda state: state[2] > 0, step, first)
    return labels, inertia, enough


def _to_means(
    gram: Array, weights: Array, labels: Array, k: int
) -> tuple[Array, Array]:
    """The squared distances to each cluster's mean, `(m, k)`; and their weights."""
    members = jax.nn.one_hot(labels, k, dtype=gram.dtype) * weights[:, None]
    sizes = members.sum(axis=0, keepdims=True)
    members /= jnp.where(sizes > 0, sizes, 1)
    products = dot(gram, members)
    norms = (members * products).sum(axis=0, keepdims=True)
    squared = jnp.diagonal(gram)[:, None] - 2 * products + norms
    return jnp.where(sizes > 0, squared, jnp.inf), sizes[0]


def _inertia(distances: Array, weights: Array, labels: Array) -> Array:
    own = jnp.take_along_axis(distances, labels[:, None], axis=1)[:, 0]
    return jnp.maximum((weights * jnp.where(weights > 0, own, 0)).sum(), 0)

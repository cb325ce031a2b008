"""Classifiers in which pairs of items vote by their order."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._base.pytrees import pytree
from jaxperm._base.steps import on_each_platform
from jaxperm._base.xla import dot, vary_with
from jaxperm._inputs import checks, doors, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.labels import Labels, as_labels, without_nan
from jaxperm._native import bridge
from jaxperm._pairs.count.digits import num_pairs
from jaxperm._pairs.statistics import fix_rounding
from jaxperm._sorting.rows import TiedGroups, find_groups
from jaxperm.machines._contrasts import Units, contrasts, row_maxima, total_votes


@pytree
@dataclasses.dataclass(frozen=True)
class TopPairs:
    """What `top_scoring_pairs` learns, as a pytree.

    Attributes:
      pairs: item numbers (i, j), the best pair first, `(k, 2)`.
      scores: how well each pair tells the classes apart, in [0, 1], `(k,)`.
      num_items: n, the length of a sample.
    """

    pairs: Array
    scores: Array
    num_items: int = dataclasses.field(metadata={"static": True})


@pytree
@dataclasses.dataclass(frozen=True)
class AllPairs:
    """What `majority_vote` keeps, as a pytree.

    The pair (i, j) votes for class 1 where x[j] - x[i] has the sign of
    Σ contrast[s] · sign(ranks[s, j] - ranks[s, i]).

    Attributes:
      ranks: whole numbers, as floats, with the order of each training sample, `(m, n)`.
      contrast: a weight for each, positive in class 1, with a sum of 0, `(m,)`.
    """

    ranks: Array
    contrast: Array

    @property
    def num_items(self) -> int:
        """n, the length of a sample."""
        return self.ranks.shape[-1]


def top_scoring_pairs(
    x: ArrayLike,
    y: ArrayLike,
    *,
    k: int = 1,
    disjoint: bool = True,
    sample_weight: ArrayLike | None = None,
) -> TopPairs:
    """The k pairs of items whose order best tells the classes apart: TSP and k-TSP.

    The pair (i, j) scores P(x[i] < x[j] | class 1) - P(x[i] < x[j] | class 0), where a
    tie counts half, and votes for class 1 when x[i] < x[j]. Equal scores go to the pair
    whose difference of ranks changes most between the classes, and then to the lower
    item numbers. It takes O(mn²) time and O(mn) memory.

    Args:
      x: samples, `(m, n)`, without NaN.
      y: class labels, `(m,)`: 0/1, ±1 or bool.
      k: the number of pairs, static under `jit`. An odd one avoids split votes.
      disjoint: whether each item may serve in one pair only.
      sample_weight: `(m,)`, not negative. Integers count as repeats of the rows.

    Returns:
      `TopPairs`, for `predict`. A pair that scores 0 abstains. Under `jit`, bad values
      give -1 and NaN.

    Examples:
      >>> x = [[1, 2, 3], [2, 3, 1], [2, 1, 3], [3, 2, 1]]
      >>> model = jaxperm.machines.top_scoring_pairs(x, [1, 1, 0, 0])
      >>> print(model.pairs, model.scores)
      [[0 1]] [1.]

    References:
      Tan, Naiman, Xu, Winslow and Geman, Simple decision rules for classifying human
      cancers from gene expression profiles, 2005.
    """
    checks.check_flag(disjoint, "disjoint")
    rows = doors.labelled_rows(x, y, sample_weight)
    x, k = rows.x, checks.as_count(k, "k")
    most = x.shape[1] // 2 if disjoint else num_pairs(x.shape[1])
    if k > most:
        raise ValueError(
            f"`k` is {k}, but {x.shape[1]} items make only {most} "
            f"{'disjoint ' if disjoint else ''}pairs."
        )
    return _top_pairs(_training_set(rows), k, disjoint)


def majority_vote(
    x: ArrayLike, y: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> AllPairs:
    """The all-pairs majority vote: `top_scoring_pairs` with all n(n - 1)/2 pairs.

    The model keeps the training ranks and not the pairs, so memory stays O(mn), and
    `predict` takes O((m + p)n²) for p samples.

    Args:
      x: samples, `(m, n)`, without NaN, with n ≥ 2.
      y: class labels, `(m,)`: 0/1, ±1 or bool.
      sample_weight: `(m,)`, not negative. Integers count as repeats of the rows.

    Returns:
      `AllPairs`, for `predict`. Under `jit`, bad values give NaN.

    Examples:
      >>> model = jaxperm.machines.majority_vote([[1, 2, 3], [3, 2, 1]], [1, 0])
      >>> print(f"{jaxperm.machines.predict(model, [1, 3, 2]):.3f}")
      0.333
    """
    rows = doors.labelled_rows(x, y, sample_weight)
    if rows.x.shape[1] < 2:
        raise ValueError("`x` needs at least two items to make a pair.")
    return _training_set(rows)


def mean_votes(model: TopPairs | AllPairs, x: ArrayLike) -> Array:
    x = doors.samples(x, "x")
    if x.shape[-1] != model.num_items:
        raise ValueError(
            f"`x` must have the {model.num_items} items of the model, "
            f"but has {x.shape[-1]}."
        )
    if isinstance(model, TopPairs):
        model = _checked(model)
    return _vote(model, find_groups(x), checks.float_dtype(x, model))


def _checked(model: TopPairs) -> TopPairs:
    """Checks a model, which a user may have typed in from a paper."""
    pairs = checks.as_indices(model.pairs, "model.pairs")
    scores = checks.to_parameter(checks.as_array(model.scores, "model.scores"))
    if scores.ndim != 1 or pairs.shape != (len(scores), 2):
        raise ValueError(
            "`model` must hold (k, 2) pairs and (k,) scores, but has shapes "
            f"{pairs.shape} and {scores.shape}."
        )
    last = model.num_items - 1
    checks.raise_if(
        checks.on_host(pairs) > last, f"`model.pairs` must be at most {last}."
    )
    return TopPairs(pairs, scores, model.num_items)


def _training_set(rows: doors.TrainingData) -> AllPairs:
    x, dtype = rows.x, checks.float_dtype(rows.x)
    advice = "Every pair of items is scored, so keep those that vary most."
    limits.check(x.shape[1], limits.MOST_ITEMS_SQUARED, "`x` has", "items", advice)
    labels, groups = as_labels(rows, dtype, classes=True), find_groups(x)
    weight, _ = rows.weights.scaled(dtype)
    return _contrast(
        groups, without_nan(labels, groups.has_nan), checks.to_device(weight)
    )


def _ranks(groups: TiedGroups, dtype: DTypeLike) -> Array:
    return groups.start.astype(dtype) + groups.stop.astype(dtype) - 1


@jax.jit
def _contrast(groups: TiedGroups, labels: Labels, weight: Array) -> AllPairs:
    # With no division, sums over integer weights are exact and equal scores tie.
    ones, zeros = (jnp.where(labels.y == c, weight, 0) for c in (1, -1))
    contrast = ones * zeros.sum() - zeros * ones.sum()
    contrast = jnp.where(labels.is_bad, jnp.nan, contrast)
    return AllPairs(_ranks(groups, weight.dtype), contrast)


@jax.jit(static_argnums=(1, 2))
def _top_pairs(data: AllPairs, k: int, disjoint: bool) -> TopPairs:
    ranks, bad = data.ranks, jnp.isnan(data.contrast).any()
    contrast = lax.stop_gradient(jnp.where(bad, 0, data.contrast))
    units = Units.of(contrast)
    operands = ranks.astype(jnp.int32), units.weights, dot(contrast, ranks), units.noise
    if disjoint or ranks.dtype != jnp.float32:
        pairs, sums = _choose_pairs(*operands, k=k, disjoint=disjoint)
    else:
        like = (
            jax.ShapeDtypeStruct((k, 2), jnp.int32),
            jax.ShapeDtypeStruct((k,), ranks.dtype),
        )
        pairs, sums = bridge.call(
            "top_pairs", [], like, _choose_pairs, *operands, k=k, disjoint=False
        )
    # The sums were taken in integers, which have no derivative.
    signs = jnp.sign(ranks[:, pairs[:, 1]] - ranks[:, pairs[:, 0]])
    scores = (
        fix_rounding(dot(data.contrast, signs), sums * units.size)
        / jnp.abs(data.contrast).sum()
    )
    return TopPairs(jnp.where(bad, -1, pairs), scores, data.num_items)


def _choose_pairs(
    ranks: Array, weights: Array, shift: Array, noise: Array, *, k: int, disjoint: bool
) -> tuple[Array, Array]:
    """The pairs, and their sums in units. Equal sums go to the larger shift."""
    units = Units(weights, jnp.ones_like(noise), noise)
    return on_each_platform(lambda: _lazy_greedy(ranks, units, shift, k, disjoint))


def _lazy_greedy(
    ranks: Array, units: Units, shift: Array, k: int, disjoint: bool
) -> tuple[Array, Array]:
    """Each item keeps an upper bound on its best pair."""
    State = tuple[Array, Array, Array, Array, Array]
    n = ranks.shape[1]
    item = jnp.arange(n, dtype=jnp.int32)

    def best(score: Array, second: Array) -> Array:
        return lax.argmax(
            jnp.where(score == score.max(), second, -jnp.inf), 0, jnp.int32
        )

    def step(state: State) -> State:
        count, pairs, scores, bounds, second_bounds = state
        i = best(bounds, second_bounds)
        taken = pairs if disjoint else jnp.where(pairs[:, 0] == i, pairs[:, 1], n)
        free = jnp.ones(n, bool).at[taken].set(False, mode="drop")
        row = contrasts(ranks[:, i, None], ranks, units)[0]
        allowed = free & free[i] & ((row > 0) | (row == 0) & (item > i))
        row, second = jnp.where(allowed, row, -jnp.inf), shift - shift[i]
        j = best(row, second)
        bounds = bounds.at[i].set(row[j])
        second_bounds = second_bounds.at[i].set(second[j])
        wins = best(bounds, second_bounds) == i
        place = jnp.where(wins, count, k)
        return (
            jnp.where(wins, count + 1, count),
            pairs.at[place].set(jnp.stack([i, j]), mode="drop"),
            scores.at[place].set(row[j], mode="drop"),
            bounds,
            second_bounds,
        )

    blank = jnp.full((k, 2), n, jnp.int32), jnp.zeros(k, shift.dtype)
    bounds = row_maxima(ranks, units), shift.max() - shift
    _, pairs, scores, _, _ = lax.while_loop(
        lambda state: state[0] < k,
        step,
        vary_with((jnp.int32(0), *blank, *bounds), ranks, shift),
    )
    return pairs, scores


@jax.jit(static_argnums=2)
def _vote(model: TopPairs | AllPairs, groups: TiedGroups, dtype: DTypeLike) -> Array:
    new = _ranks(groups, dtype).reshape(-1, model.num_items)
    if isinstance(model, TopPairs):
        signs = jnp.sign(new[:, model.pairs[:, 1]] - new[:, model.pairs[:, 0]])
        votes = (signs * jnp.sign(model.scores).astype(dtype)[None]).mean(axis=1)
        known = (model.pairs >= 0) & (model.pairs < model.num_items)
        votes = jnp.where(known.all(), votes, jnp.nan)
    else:
        ranks = model.ranks.astype(jnp.int32)
        units = Units.of(lax.stop_gradient(model.contrast.astype(dtype)))
        votes = on_each_platform(lambda: total_votes(ranks, units, new))
        votes /= float(num_pairs(model.num_items))
    return jnp.where(groups.has_nan, jnp.nan, votes.reshape(groups.present.shape))

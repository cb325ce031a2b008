"""Pictures of the library's results. They need `jaxperm[plot]`.

Each function draws on `ax`, or on pyplot's current axes, and returns it.
"""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import jax
import numpy as np

from jaxperm import comparisons, consensus, distributions, quantiles
from jaxperm._base.packaging import needs
from jaxperm._inputs import checks, doors, limits, pair_weights
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.orders import to_orders
from jaxperm._inputs.partitions import as_blocks
from jaxperm._sorting.sort import sort
from jaxperm.crosses import SearchResult

with needs("plot", "`jaxperm.plot`"):
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.colors import CenteredNorm
    from matplotlib.ticker import MaxNLocator, PercentFormatter

__all__ = [
    "auc_path",
    "leaderboard",
    "positions",
    "preferences",
    "quantile_function",
    "spectrum",
    "weight_matrix",
]

_MOST_POSITIONS = 2**14
_MOST_LABELS = 50
_DRAWS = 2000


def quantile_function(
    f: ArrayLike,
    *,
    fixed: Mapping[str, ArrayLike] | None = None,
    label: str = "learned",
    ax: Axes | None = None,
) -> Axes:
    """A learned quantile function against fixed ones, each at mean 0 and variance 1.

    Each curve costs O(n).

    Args:
      f: a value for each position, `(n,)`, such as `params.f` of `suquan`.
      fixed: targets to compare it with, by name. By default, the Gaussian, uniform
        and exponential ones.
      label: the name of `f` in the legend.
      ax: where to draw.

    Examples:
      >>> from matplotlib.figure import Figure
      >>> from jaxperm import plot
      >>> ax = plot.quantile_function([0, 1, 1, 5], ax=Figure().subplots())
      >>> [line.get_label() for line in ax.lines]
      ['Gaussian', 'uniform', 'exponential', 'learned']
    """
    n = len(checks.as_finite(doors.samples(f, "f"), "f", ndim=1))
    if not isinstance(fixed, Mapping | None):
        raise TypeError("`fixed` must be a dict from names to targets.")
    if fixed is None:
        fixed = {
            "Gaussian": quantiles.gaussian(n),
            "uniform": quantiles.uniform(n),
            "exponential": quantiles.exponential(n),
        }
    ax = ax or pyplot.gca()

    def draw(name: str, target: ArrayLike, **style: Any) -> None:
        values = np.asarray(checks.as_finite(target, name, ndim=1), float)
        share = (np.arange(len(values)) + 0.5) / len(values)
        ax.plot(
            share, (values - values.mean()) / (values.std() or 1), label=name, **style
        )

    for name, target in fixed.items():
        draw(name, target, linestyle="--", linewidth=1)
    draw(label, f, linewidth=2)
    ax.set(xlabel="quantile", ylabel="standardised value", xlim=(0, 1))
    ax.legend()
    return ax


def weight_matrix(
    weights: ArrayLike | pair_weights.Weights,
    *,
    n: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The weight of each pair of positions, on a colour scale centred at 0.

    It costs O(n²), for structured weights too.

    Args:
      weights: an `(n, n)` array, such as `params.u` of `learned_kendall`, which is
        drawn whole; or weights from `jaxperm.weights`, of which a < b is drawn.
      n: the number of items, which only `top_k` needs.
      ax: where to draw.

    Examples:
      >>> from matplotlib.figure import Figure
      >>> from jaxperm import plot
      >>> ax = plot.weight_matrix(jaxperm.weights.top_k(3), n=6, ax=Figure().subplots())
      >>> print(ax.images[0].get_array().sum())
      3.0
    """
    if isinstance(weights, pair_weights.Weights):
        if n is None and isinstance(weights, pair_weights.TopK):
            raise ValueError("`n` is needed to draw `top_k` weights.")
        n = len(jax.tree.leaves(weights)[0]) if n is None else checks.as_count(n, "n")
        advice = "Draw the weights of the first positions."
        limits.check(n, _MOST_POSITIONS, "`weights` has", "positions", advice)
        whole = pair_weights.weight_matrix(
            pair_weights.as_pair_weights(weights, n), n, float
        )
        matrix: Any = np.ma.masked_where(np.tri(n, dtype=bool), whole)
    else:
        matrix = np.asarray(checks.as_finite(weights, "weights", ndim=2), float)
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"`weights` must be square, but has shape {matrix.shape}.")
        if n not in (None, len(matrix)):
            raise ValueError(f"`n` is {n}, but `weights` has shape {matrix.shape}.")
    ax = ax or pyplot.gca()
    image = ax.imshow(matrix, cmap="RdBu_r", norm=CenteredNorm())
    ax.figure.colorbar(image, ax=ax, label="weight")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="position b", ylabel="position a")
    return ax


def preferences(
    p: ArrayLike,
    *,
    ranks: ArrayLike | None = None,
    names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The share of the votes that each item wins against each other.

    The items are in consensus order. The row's item wins the red cells, so a blue one
    above the diagonal is a majority that the order goes against. A pair that nobody
    compared is blank.

    Args:
      p: `consensus.preferences`, `(n, n)`.
      ranks: the order in which to draw the items, `(n,)`; by default, Kemeny's.
      names: the name of each item.
      ax: where to draw.

    Examples:
      >>> from matplotlib.figure import Figure
      >>> from jaxperm import plot
      >>> ax = plot.preferences([[0, 1], [3, 0]], names="AB", ax=Figure().subplots())
      >>> print(ax.get_yticklabels()[0].get_text(), ax.images[0].get_array()[0, 1])
      B 0.75
    """
    votes = np.asarray(
        checks.as_finite(doors.square(p, "p", ranks=ranks), "p", ndim=2), float
    )
    checks.raise_if(votes < 0, "`p` must not be negative, as `preferences` is not.")
    if ranks is None:
        ranks = consensus.linear_ordering(votes).ranks
    order = np.argsort(checks.as_column(ranks, "ranks", len(votes)), stable=True)
    labels = _labels(names, order)
    votes = votes[np.ix_(order, order)]
    shares = np.ma.divide(votes, votes + votes.T)
    shares[np.diag_indices(len(votes))] = np.ma.masked
    ax = ax or pyplot.gca()
    image = ax.imshow(shares, cmap="RdBu_r", norm=CenteredNorm(0.5))
    ax.figure.colorbar(
        image, ax=ax, label="share who prefer the row", format=PercentFormatter(1)
    )
    ax.set_xticks(*labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(*labels)
    return ax


def leaderboard(
    ratings: comparisons.Ratings,
    *,
    confidence: float = 0.95,
    top: int | None = None,
    names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The items from best to worst, each with an interval for its logit.

    The right axis has the `rank_intervals`, counted from 1 as on a leaderboard. Ratings
    with no covariance get neither.

    Args:
      ratings: from `comparisons.fit`.
      confidence: of each bar, and of all the ranks at once.
      top: how many of the best items to draw; by default, all.
      names: the name of each item; by default, those of the ratings.
      ax: where to draw.

    Examples:
      >>> from matplotlib.figure import Figure
      >>> from jaxperm import plot
      >>> ratings = jaxperm.comparisons.fit(["a"] * 3, ["b"] * 3, [0, 0, 1])
      >>> ax = plot.leaderboard(ratings, ax=Figure().subplots())
      >>> [label.get_text() for label in ax.get_yticklabels()]
      ['b', 'a']
    """
    if not isinstance(ratings, comparisons.Ratings):
        raise TypeError("`ratings` must be the result of `comparisons.fit`.")
    miss, logits = (
        1 - checks.as_share(confidence, "confidence"),
        np.asarray(ratings.logits),
    )
    order = np.argsort(-logits, stable=True)
    order = order[: None if top is None else checks.as_count(top, "top")]
    given = ratings.names if names is None else names
    labels = [*(range(len(logits)) if given is None else given)]
    if len(labels) != len(logits):
        raise ValueError(
            f"`names` must name {len(logits)} items, but has {len(labels)}."
        )
    rows, errors = np.arange(len(order)), ratings.standard_errors
    shown = rows[:: 1 + len(rows) // (2 * _MOST_LABELS)]
    ax, widths = ax or pyplot.gca(), None
    if errors is not None:
        widths = -statistics.NormalDist().inv_cdf(miss / 2) * np.asarray(errors)[order]
        ends = np.transpose(ratings.rank_intervals(confidence))[order[shown]] + 1
        texts = [f"{a}" if a == b else f"{a} to {b}" for a, b in ends]
        ax.secondary_yaxis("right", ylabel="rank").set_yticks(shown, texts)
    ax.errorbar(logits[order], rows, xerr=widths, fmt="o")
    ax.set_yticks(shown, [str(labels[item]) for item in order[shown]])
    ax.set(xlabel="logit", ylim=(len(rows) - 0.5, -0.5))
    return ax


def positions(
    x: ArrayLike
    | distributions.Mallows
    | distributions.PlackettLuce
    | distributions.Mixture,
    *,
    key: jax.Array | None = None,
    clusters: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    descending: bool = False,
    names: Sequence[Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Where each item falls: its mean position, and a bar between its quartiles.

    Each cluster, or each component of a mixture, has a colour of its own.

    Args:
      x: rankings, `(m, n)`, in which unranked items tie for last; or a distribution.
      key: for a distribution, which is shown by 2,000 draws of each component.
      clusters: for rankings, each row's cluster, `(m,)`.
      sample_weight: for rankings, the weight of each row.
      descending: for rankings, whether the largest value is the top.
      names: the name of each item.
      ax: where to draw.

    Examples:
      >>> from matplotlib.figure import Figure
      >>> from jaxperm import plot
      >>> x = [[0, 1, 2], [1, 0, 2], [2, 1, 0]]
      >>> ax = plot.positions(x, clusters=[0, 0, 1], ax=Figure().subplots())
      >>> [text.get_text() for text in ax.get_legend().get_texts()]
      ['0 (67%)', '1 (33%)']
    """
    if isinstance(
        x, distributions.Mallows | distributions.PlackettLuce | distributions.Mixture
    ):
        if descending or clusters is not None or sample_weight is not None:
            raise ValueError(
                "A distribution takes no `clusters`, `sample_weight` or `descending`."
            )
        x, clusters, sample_weight = _draws(x, key)
    x, _, given = doors.labelled_rows(
        x, None, sample_weight, per_row={"clusters": clusters}
    )
    places = (
        np.asarray(sort(to_orders(x, descending=descending), "middle")[0]) - 1
    ) / 2
    weights = given.on_host()
    groups = (
        np.zeros(len(x))
        if clusters is None
        else checks.as_column(clusters, "clusters", len(x))
    )
    order = np.argsort(weights @ places, stable=True)
    labels, kinds = _labels(names, order), np.unique(groups[weights > 0])
    ax = ax or pyplot.gca()
    for number, kind in enumerate(kinds):
        own, weight = places[groups == kind][:, order], weights[groups == kind]
        rows = np.arange(len(order)) + 0.6 * ((number + 0.5) / len(kinds) - 0.5)
        label = f"{kind} ({weight.sum() / weights.sum():.0%})"
        (dots,) = ax.plot(np.average(own, 0, weight), rows, "o", label=label)
        quartiles = np.quantile(
            own, [0.25, 0.75], 0, weights=weight, method="inverted_cdf"
        )
        ax.hlines(rows, *quartiles, color=dots.get_color(), alpha=0.5)
    ax.set_yticks(*labels)
    ax.yaxis.set_inverted(True)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="position (0 is the top)")
    if clusters is not None:
        ax.legend(title="cluster", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _draws(model: Any, key: Any) -> tuple[Any, Any, Any]:
    """Rankings from a distribution; for a mixture, their components and weights too."""
    if not isinstance(model, distributions.Mixture):
        return model.sample(key, _DRAWS), None, None
    shares = np.exp(model.log_weights - np.max(model.log_weights))
    numbers = np.arange(len(shares))
    alone = np.where(numbers[:, None] == numbers, 0, -np.inf)
    draws = [model._replace(log_weights=one).sample(key, _DRAWS) for one in alone]
    return np.vstack(draws), numbers.repeat(_DRAWS), shares.repeat(_DRAWS)


def _labels(names: Sequence[Any] | None, order: Any) -> tuple[range, list[str]]:
    """The places and texts of ticks for items in this order: as many as can be read."""
    if names is not None and len(names) != len(order):
        raise ValueError(f"`names` must name {len(order)} items, but has {len(names)}.")
    places = range(0, len(order), 1 + (len(order) - 1) // _MOST_LABELS)
    texts = list(range(len(order)) if names is None else names)
    return places, [str(texts[order[place]]) for place in places]


def auc_path(
    result: SearchResult,
    *,
    names: Sequence[Any] | None = None,
    label: str = "AUC",
    ax: Axes | None = None,
) -> Axes:
    """The AUC of a search after each column, and its bound if it has one.

    It costs O(k) for k columns.

    Args:
      result: from `crosses.search` or `crosses.exhaustive`.
      names: the names of all the table's columns, such as `Encoding.names`.
      label: the name of the path in the legend.
      ax: where to draw.

    Examples:
      >>> from matplotlib.figure import Figure
      >>> from jaxperm import plot
      >>> result = jaxperm.crosses.SearchResult([1, 0], [0.7, 0.8], bound=0.85)
      >>> ax = plot.auc_path(result, names=["age", "job"], ax=Figure().subplots())
      >>> [tick.get_text() for tick in ax.get_xticklabels()]
      ['none', 'job', '× age']
    """
    if not isinstance(result, SearchResult):
        raise TypeError(
            f"`result` must be a `SearchResult`, but is a {type(result).__name__}."
        )
    if names is not None and any(j >= len(names) for j in result.columns):
        raise ValueError(
            f"`names` must name all the table's columns, but has only {len(names)}."
        )
    chosen = [f"column {j}" if names is None else str(names[j]) for j in result.columns]
    ticks = ["none", *chosen[:1], *(f"× {name}" for name in chosen[1:])]
    ax = ax or pyplot.gca()
    (line,) = ax.plot([0.5, *result.auc], marker="o", label=label)
    if result.bound is not None:
        bound = f"bound on any {len(chosen)} columns"
        ax.axhline(result.bound, color=line.get_color(), linestyle="--", label=bound)
    ax.set_xticks(
        range(len(ticks)), ticks, rotation=30, ha="right", rotation_mode="anchor"
    )
    ax.set(ylabel="AUC")
    ax.legend(loc="lower right")
    return ax


def spectrum(
    blocks: Mapping[tuple[int, ...], ArrayLike],
    *,
    of: Literal["function", "kernel"] = "function",
    ax: Axes | None = None,
) -> Axes:
    """The share of the variance at each partition but (n,), which holds the mean.

    It costs O(d²) for each block.

    Args:
      blocks: a `(d, d)` array for some or all partitions of n.
      of: `"function"` for a `fourier.transform`, where a d × d block adds d ‖block‖²;
        `"kernel"` for a `fourier.spectrum`, where it adds d trace(block) to the
        variance of a Gaussian process.
      ax: where to draw.

    Examples:
      >>> from matplotlib.figure import Figure
      >>> from jaxperm import plot
      >>> blocks = {(3,): [[9]], (2, 1): [[1, 0], [0, 0]], (1, 1, 1): [[6]]}
      >>> ax = plot.spectrum(blocks, of="kernel", ax=Figure().subplots())
      >>> print(ax.containers[0].datavalues)
      [25. 75.]
    """
    checks.check_option(of, "of", ("function", "kernel"))
    variances = {}
    # In the order of `fourier.partitions`, which a dict loses on its way out of `jit`.
    for partition, value in sorted(as_blocks(blocks).items(), reverse=True):
        block = np.asarray(
            checks.as_finite(value, f"blocks[{partition}]", ndim=2), float
        )
        if len(partition) > 1:
            size = np.trace(block) if of == "kernel" else np.square(block).sum()
            variances[f"({','.join(map(str, partition))})"] = len(block) * size
    values = np.array([*variances.values()])
    # Rounding leaves some empty blocks just below 0.
    shares = np.round(100 * values / (np.abs(values).sum() or 1), 4) + 0.0
    ax = ax or pyplot.gca()
    bars = ax.barh([*variances], shares)
    ax.bar_label(bars, [f"{share:z.1f}" for share in shares], padding=3)
    ax.margins(x=0.2)
    ax.yaxis.set_inverted(True)
    ax.xaxis.set_major_formatter(PercentFormatter(decimals=0))
    ax.set(xlabel="share of the variance", ylabel="partition")
    return ax

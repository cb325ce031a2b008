"""A small call of every public function that takes data, for tests that cross them.

The first argument is the data, and `kind` says what it may hold.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

import jaxperm
from jaxperm import (
    learned_kendall,
    machines,
    suquan,
)


class Call(NamedTuple):
    kind: str  # "order", "values", "integers" or "table"
    function: Callable
    arguments: tuple


ROWS = np.array([[2, 0, 1, 3], [0, 1, 3, 2], [3, 2, 0, 1], [1, 3, 2, 0]] * 2)
ROWS[4:] = ROWS[4:, [1, 0, 2, 3]]
SQUARE = ROWS[:4] @ ROWS[:4].T
COLUMN = np.array([2, 0, 1, 3, 3, 0, 1, 2])
Y = np.array([0, 1, 1, 0, 0, 1, 0, 1])
WEIGHT = np.linspace(1, 2, 8)
U = np.array([1.0, 0.5, 0.3, 0.1])
MATRIX = np.outer(U, U)
FIRST = suquan.Params(U[::-1].copy(), U, np.array(0.0))
SECOND = learned_kendall.Params(MATRIX, MATRIX, np.array(0.0))

CALLS = {}


def add(name, kind, *arguments, label="", keywords=(), use=None, **options):
    """The last arguments go by `keywords`; `use` makes any other call of a function."""
    function = jaxperm
    for part in name.split("."):
        function = getattr(function, part)
    function = partial(function, **options)

    def call(*arguments):
        split = len(arguments) - len(keywords)
        named = dict(zip(keywords, arguments[split:], strict=True))
        return function(*arguments[:split], **named)

    CALLS[f"{name} {label}".strip()] = Call(
        kind, partial(use, function) if use else call, arguments
    )


def data_second(function, x, first, *rest):
    return function(first, x, *rest)


WEIGHTED = {"keywords": ["sample_weight"]}
SMOOTHED = {"keywords": ["smoothing"], "label": "smoothed"}

for name in [
    "average_kendall",
    "concordant_pairs",
    "discordant_pairs",
    "kendall",
    "kendall_distance",
    "kendall_embedding",
    "partial_kendall",
    "permutation_matrix",
    "position_kernel",
    "rank",
    "spearman",
    "to_permutation",
]:
    add(name, "order", ROWS)
add("rank", "order", ROWS, ROWS > 0, keywords=["where"], label="where")
add("rank", "values", ROWS, np.array(1.0), **SMOOTHED)
add("kendall", "values", ROWS, smoothing=2.0, label="smoothed")
add("mallows", "order", ROWS, np.array(0.5), keywords=["lam"])
add("mallows", "order", ROWS, lam=0.5, label="float")
add("diffusion", "order", ROWS, beta=0.5)
add("weighted_kendall", "order", ROWS, MATRIX, keywords=["weights"])
add(
    "weighted_kendall",
    "values",
    ROWS,
    MATRIX,
    keywords=["weights"],
    smoothing=1,
    label="smoothed",
)
add("weighted_kendall_embedding", "order", ROWS, MATRIX)
add("kendall_loss", "order", ROWS, ROWS * U, use=data_second, smoothing=1.0)
add("quantile_normalize", "order", ROWS, U)
add(
    "quantile_normalize",
    "values",
    ROWS,
    U,
    smoothing=1.0,
    descending=True,
    label="smoothed",
)
add(
    "suquan.predict",
    "values",
    ROWS,
    FIRST,
    use=data_second,
    smoothing=1.0,
    label="smoothed",
)
add("suquan.fit", "order", ROWS, Y, method="svd", descending=True, label="svd")
add(
    "suquan.fit",
    "order",
    ROWS,
    WEIGHT,
    method="spav",
    loss="squared",
    max_steps=2,
    label="spav",
)
add("suquan.init", "order", ROWS, Y, U, keywords=["target"], label="target")
add(
    "weighted_kendall",
    "order",
    ROWS,
    U,
    label="factors",
    normalize=True,
    use=lambda f, x, u: f(x, weights=jaxperm.weights.additive(u)),
)
add("isotonic_regression", "values", ROWS, U, **WEIGHTED)
add("quantiles.mean", "values", ROWS)
add("quantiles.median", "values", ROWS, WEIGHT, **WEIGHTED)
add("measures.shieh", "order", ROWS, ROWS, MATRIX)
add("measures.vigna", "order", ROWS, ROWS, MATRIX)
add("measures.kumar_vassilvitskii", "order", ROWS, ROWS, MATRIX, U)
for name in ("additive", "multiplicative"):
    add(f"weights.{name}", "values", COLUMN)
add("weights.low_rank", "values", ROWS, ROWS)

for name in ("inverse", "is_permutation"):
    add(name, "integers", ROWS)
add("compose", "integers", ROWS, ROWS[0])
add("from_ordering", "integers", ROWS, n=5)

add("lists.rbo", "integers", ROWS, np.array(0.5), keywords=["p"])
add("lists.kendall_distance", "integers", ROWS, ROWS[0])
add("lists.weighted_kendall", "integers", ROWS, MATRIX, keywords=["weights"])
add("lists.partial_kendall", "integers", ROWS, num_items=5)

add("kendall", "order", ROWS, missing="omit", label="omit")
add("stats.kendall_test", "order", ROWS, method="exact")
add("stats.spearman_test", "order", ROWS)
SHUFFLED = {"keywords": ["key"], "num_permutations": 9}
add("stats.mmd_test", "values", SQUARE, Y[:4], jax.random.key(0), **SHUFFLED)
add("stats.hsic_test", "values", SQUARE, MATRIX, jax.random.key(0), **SHUFFLED)

for name in ("preferences", "borda", "copeland", "kemeny"):
    add(f"consensus.{name}", "order", ROWS, WEIGHT, **WEIGHTED)
add("consensus.linear_ordering", "values", ROWS[:4])
KEYED = {"keywords": ["key"]}
add("machines.kernel_kmeans", "values", SQUARE, jax.random.key(0), **KEYED, k=2)
for name in ("fit_mallows", "fit_plackett_luce"):
    add(f"distributions.{name}", "order", ROWS)
add(
    "distributions.fit_mixture",
    "order",
    ROWS,
    jax.random.key(0),
    **KEYED,
    num_components=2,
    family="mallows",
)
add(
    "distributions.Mallows",
    "order",
    ROWS,
    U,
    np.array(0.5),
    use=lambda f, x, *fields: f(*fields).log_prob(x),
)
add(
    "distributions.PlackettLuce",
    "order",
    ROWS,
    U,
    use=lambda f, x, logits: f(logits).log_prob(x),
)

add("adjacency_kernel", "order", ROWS)
add("features.signs", "order", ROWS)
add(
    "features.random_mallows",
    "order",
    ROWS,
    jax.random.key(0),
    **KEYED,
    lam=0.5,
    num_features=5,
)
add(
    "features.nystrom",
    "order",
    ROWS,
    ROWS[:3],
    use=lambda f, x, y: f(jaxperm.kendall, x, landmarks=y),
)

add("fourier.irrep", "integers", ROWS, partition=(3, 1))
add("fourier.transform", "values", ROWS[:6].ravel())
add(
    "fourier.inverse_transform", "values", ROWS[:3, :3], use=lambda f, x: f({(3, 1): x})
)
add(
    "fourier.spectral_kernel",
    "order",
    ROWS,
    np.eye(3),
    use=lambda f, x, block: f(x, blocks={(3, 1): block}),
)

for name, params in (("suquan", FIRST), ("learned_kendall", SECOND)):
    add(f"{name}.predict", "order", ROWS, params, use=data_second)
    add(f"{name}.objective", "order", ROWS, params, Y, use=data_second, l2=0.1)
    add(f"{name}.init", "order", ROWS, Y)
    add(f"{name}.fit", "order", ROWS, Y, WEIGHT, **WEIGHTED, method="fixed")
add(
    "suquan.project",
    "values",
    COLUMN,
    np.array(0.0),
    use=lambda f, v, b: f(suquan.Params(v, v, b)),
)
add(
    "learned_kendall.project",
    "values",
    SQUARE,
    np.array(0.0),
    triangular=True,
    use=lambda f, v, b: f(learned_kendall.Params(v, v, b)),
)
add("learned_kendall.kernel", "order", ROWS, SECOND, use=data_second)

add("machines.kernel_ridge", "values", SQUARE, U, l2=0.1)
add("machines.kernel_fisher", "values", SQUARE, Y[:4], l2=0.1)
add("machines.top_scoring_pairs", "order", ROWS, Y)
add("machines.majority_vote", "order", ROWS, Y, WEIGHT, **WEIGHTED)
add(
    "machines.predict",
    "order",
    ROWS,
    ROWS,
    Y,
    use=lambda f, x, old, y: f(machines.top_scoring_pairs(old, y), x),
)
add(
    "machines.predict",
    "values",
    SQUARE,
    SQUARE,
    U,
    label="kernel",
    use=lambda f, x, old, y: f(machines.kernel_ridge(old, y, l2=0.1), x),
)

add(
    "distributed.gram_matvec",
    "order",
    ROWS,
    WEIGHT,
    use=lambda f, x, v: f(jaxperm.kendall, x, v=v),
)
add(
    "distributed.gram",
    "order",
    ROWS,
    use=lambda f, x: f(
        jaxperm.kendall, x, mesh=jax.sharding.Mesh(jax.devices()[:1], "rows")
    ),
)

add(
    "distributed.write_gram",
    "order",
    ROWS,
    use=lambda f, x: f(jaxperm.kendall, x, out=np.empty((8, 8))),
)

add("crosses.roc_auc", "order", COLUMN, Y, use=data_second)
for name in ("commutator_tv", "log_likelihood_ratio", "max_auc", "mutual_information"):
    add(f"crosses.{name}", "values", COLUMN, WEIGHT)
add("crosses.naive_bayes_auc", "values", ROWS, ROWS * U, grid_size=8)
add("crosses.class_conditionals", "integers", ROWS, Y, WEIGHT, **WEIGHTED)
add("crosses.cross_auc", "integers", ROWS, Y, columns=[0], folds=2)
add("crosses.fit_cross", "integers", ROWS, Y, use=lambda f, x, y: f(x, y, [0]).score(x))
add("crosses.search", "integers", ROWS, Y, k=2, objective="heldout", folds=2)
add(
    "crosses.search",
    "integers",
    ROWS,
    Y,
    k=2,
    objective="naive_bayes",
    grid_size=8,
    label="naive Bayes",
)
add("crosses.exhaustive", "integers", ROWS, Y, k=2, objective="joint")
add("crosses.hardness_instance", "integers", ROWS[:, :2], num_vertices=4)
add("crosses.encode", "table", ROWS, use=lambda f, x: f(x).codes)

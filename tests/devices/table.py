"""Every public name: a case to lower for accelerators, or a line in `HOST`.

A case is a function and the shapes of its arguments. It is lowered together with its
gradient in every float argument. Choose shapes large enough to take the paths that
real jobs take; nothing is run.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxperm
from jaxperm import distributions, learned_kendall, machines, suquan, weights

# Python drivers and types, which `jit` never traces.
HOST = {
    f"{module}.{name}"
    for module, names in {
        "consensus": "OrderingResult",
        "datasets": "fetch read_preflib Dataset Profile",
        "crosses": "encode exhaustive fit_cross hardness_instance search "
        "Bounds Cross Encoding GreedyResult Progress SearchResult",
        "distributed": "write_gram PaddedGram",
        "fourier": "partitions",
        "learned_kendall": "Params",
        "machines": "AllPairs Clusters KernelExpansion TopPairs",
        "stats": "CorrelationResult PermutationResult",
        "suquan": "Params",
        "weights": "Additive LowRank Multiplicative TopK",
    }.items()
    for name in names.split()
} | {"FitResult", "LocalSearchResult", "cpu_backend"}


class Case(NamedTuple):
    name: str
    label: str
    function: Callable
    arguments: tuple
    differentiable: bool


CASES = []


def case(name, *arguments, call=None, label="", differentiable=True, **options):
    """Adds a case for `jaxperm.<name>`.

    `call(function, *arguments)` stands in where the arguments are not positional, and
    `options` are static.
    """
    function = jaxperm
    for part in name.split("."):
        function = getattr(function, part)
    function = partial(function, **options)
    function = function if call is None else partial(call, function)
    CASES.append(Case(name, label, function, arguments, differentiable))


def real(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


def integer(*shape):
    return jax.ShapeDtypeStruct(shape, np.int32)


def flags(*shape):
    return jax.ShapeDtypeStruct(shape, np.bool_)


def keywords(*names):
    """Passes the last arguments by these names."""

    def call(function, *arguments):
        split = len(arguments) - len(names)
        named = dict(zip(names, arguments[split:], strict=True))
        return function(*arguments[:split], **named)

    return call


def weighted(make):
    return lambda f, x, *factors: f(x, weights=make(*factors))


def sharded(function, x, lam):
    kernel = partial(jaxperm.mallows, lam=lam)
    return function(kernel, x, mesh=four_devices())


def four_devices():
    return jax.sharding.Mesh(jax.devices()[:4], ("rows",))


def with_gradient(function):
    """The outputs, and a gradient in every float argument."""

    def is_real(leaf):
        return jnp.issubdtype(leaf.dtype, jnp.floating)

    def both(*arguments):
        def floats(*arguments):
            leaves = jax.tree.leaves(function(*arguments))
            return [leaf for leaf in leaves if is_real(leaf)], leaves

        outputs, pull_back, leaves = jax.vjp(floats, *arguments, has_aux=True)
        return leaves, list(filter(is_real, jax.tree.leaves(pull_back(outputs))))

    return both


N = 300
X, Y, SCALAR = real(200, N), real(50, N), real()
LONG = real(4, 40_000)
SMOOTHED = {"call": keywords("smoothing"), "label": "smoothed"}

case("rank", X, flags(N), call=keywords("where"), ties="dense")
case("rank", X, SCALAR, **SMOOTHED)
case("to_permutation", X)
case("from_ordering", integer(9, 5), n=N)
case("inverse", integer(9, N))
case("compose", integer(9, N), integer(N))
case("is_permutation", integer(9, N))
case("permutation_matrix", X)
case("kendall_embedding", X)
case("weighted_kendall_embedding", X, real(N, N))

case("concordant_pairs", X, Y)
case("discordant_pairs", real(20_000), real(20_000), label="one long pair")
case("kendall", X)
case("kendall", real(64, 40_000), label="merge network")
case("kendall", X, Y, SCALAR, **SMOOTHED)
case("kendall_distance", X)
case("kendall_distance", X, SCALAR, **SMOOTHED, noise="logistic")
case("mallows", X, SCALAR, call=keywords("lam"))
case(
    "mallows", X, Y, SCALAR, SCALAR, call=keywords("lam", "smoothing"), label="smoothed"
)
case("spearman", X, Y)
case("spearman", X, SCALAR, **SMOOTHED)
case("position_kernel", X, degree=2)
case("average_kendall", real(99, 8))
case("partial_kendall", X)
case("partial_kendall", X, Y, missing="interleave", label="products")
case("partial_kendall", LONG, missing="interleave", label="corrected")
case("kendall_loss", X, X, SCALAR, call=keywords("smoothing"))

case("kendall", X, Y, missing="omit", label="omit")
for name in ("kendall", "spearman"):
    case(
        name,
        X,
        SCALAR,
        call=keywords("smoothing"),
        missing="omit",
        label="omit, smoothed",
    )
case("kendall_distance", X, Y, missing="interleave", label="interleave")

LISTS = integer(200, 20), integer(50, 10)
case("lists.rbo", *LISTS, SCALAR, call=keywords("p"))
case("lists.kendall_distance", LISTS[0], SCALAR, call=keywords("penalty"))
case("lists.weighted_kendall", *LISTS, real(20, 20), call=keywords("weights"))
case("lists.partial_kendall", *LISTS, num_items=10**6)


def with_a_key(function, *arguments):
    return function(*arguments, key=jax.random.key(0))


case("stats.kendall_test", X, Y)
case("stats.spearman_test", X, missing="omit")
case("stats.mmd_test", real(200, 200), integer(200), call=with_a_key)
case("stats.hsic_test", real(200, 200), real(200, 200), call=with_a_key)

WEIGHTED = partial(case, "weighted_kendall")
WEIGHTED(X, Y, real(N, N), call=keywords("weights"), normalize=True)
WEIGHTED(X, real(N, N), SCALAR, call=keywords("weights", "smoothing"), label="smoothed")
WEIGHTED(real(4, 40), real(40), call=weighted(weights.additive), label="products")
WEIGHTED(
    real(40_000),
    *[real(40_000, 2)] * 2,
    call=weighted(weights.low_rank),
    label="buckets",
)
WEIGHTED(
    real(2, 600_000),
    real(600_000),
    call=weighted(weights.multiplicative),
    label="halving",
)

case("weights.additive", real(N))
case("weights.multiplicative", real(N))
case("weights.low_rank", real(N, 2), real(N, 2))
case("weights.hyperbolic", n=N)
case("weights.logarithmic", n=N)
case("weights.top_k", X, call=lambda f, x: jaxperm.weighted_kendall_embedding(x, f(3)))

CODES, LABELS, WEIGHTS = integer(5000, 9), integer(5000), real(5000)
BY_ROW = {"call": keywords("sample_weight")}
for name in ("commutator_tv", "max_auc", "log_likelihood_ratio", "mutual_information"):
    case(f"crosses.{name}", real(N), real(N))
case("crosses.roc_auc", LABELS, real(5000), WEIGHTS, **BY_ROW)
case("crosses.class_conditionals", CODES, LABELS, WEIGHTS, **BY_ROW, num_levels=7)
case("crosses.naive_bayes_auc", real(9, 40), real(9, 40), flags(9))
case("crosses.cross_auc", CODES, LABELS, flags(9), WEIGHTS, **BY_ROW, folds=5)
case("crosses.greedy", real(9), call=lambda f, w: f(lambda m: w.sum(where=m), 9, 3))

case("distributed.gram", real(30, 20), SCALAR, call=sharded)
case(
    "distributed.gram_matvec",
    real(30, 20),
    SCALAR,
    real(30),
    call=lambda f, x, lam, v: sharded(partial(f, v=v), x, lam),
)

case("diffusion", real(99, 6), SCALAR, call=keywords("beta"))
case("fourier.irrep", integer(9, 20), partition=(18, 1, 1))
case("fourier.transform", real(120))
case("fourier.inverse_transform", {(3, 2): real(5, 5), (4, 1): real(4, 4)})
case(
    "fourier.spectrum",
    SCALAR,
    call=lambda f, lam: f(partial(jaxperm.mallows, lam=lam), 5),
)
SPECTRAL = partial(case, "fourier.spectral_kernel", call=keywords("blocks"))
SPECTRAL(real(99, 6), {(3, 2, 1): real(16, 16)}, label="table")
SPECTRAL(real(9, 20), {(19, 1): real(19, 19)}, label="products")

PAIR = real(9, 20), real(9, 20)
case("measures.shieh", *PAIR, real(20, 20))
case(
    "measures.vigna",
    *PAIR,
    real(20),
    call=lambda f, x, y, u: f(x, y, weights.additive(u)),
)
case(
    "measures.kumar_vassilvitskii",
    *PAIR,
    real(20),
    call=lambda f, x, y, costs: f(x, y, weights.top_k(3), costs),
)

ROW_LABELS, ROW_WEIGHTS, GRAM = integer(200), real(200), real(200, 200)
case("isotonic_regression", X, real(N), **BY_ROW)
case("quantile_normalize", X, real(N))
case("quantile_normalize", X, real(N), SCALAR, **SMOOTHED)
for name in ("cauchy", "exponential", "gaussian", "uniform"):
    case(f"quantiles.{name}", n=N)
case("quantiles.mean", X, ROW_WEIGHTS, **BY_ROW)
case("quantiles.median", X)
case("quantiles.median", X, ROW_WEIGHTS, **BY_ROW, label="weighted")

FIRST = suquan.Params(real(N), real(N), SCALAR)
SECOND = learned_kendall.Params(real(N, N), real(N, N), SCALAR)
for name, params in (("suquan", FIRST), ("learned_kendall", SECOND)):
    case(f"{name}.init", X, ROW_LABELS)
    case(f"{name}.predict", params, X)
    case(f"{name}.objective", params, X, ROW_LABELS, SCALAR, call=keywords("l2"))
case("suquan.predict", FIRST, X, SCALAR, **SMOOTHED)
case("suquan.project", FIRST)
case("learned_kendall.project", SECOND, triangular=True)
case("learned_kendall.kernel", SECOND, X)
case("suquan.fit", X, ROW_LABELS, method="spav", differentiable=False)
case(
    "learned_kendall.fit",
    X,
    ROW_LABELS,
    call=lambda f, x, y: f(x, y, key=jax.random.key(0), mesh=four_devices()),
    label="on a mesh",
    method="svd",
    loss="hinge",
    batch_size=32,
    differentiable=False,
)

case("machines.kernel_ridge", GRAM, ROW_WEIGHTS, SCALAR, call=keywords("l2"))
case("machines.kernel_fisher", GRAM, ROW_LABELS)
case("machines.top_scoring_pairs", X, ROW_LABELS, k=3)
case("machines.majority_vote", X, ROW_LABELS)
for label, table, train in (
    ("kernel", GRAM, machines.kernel_fisher),
    ("pairs", X, partial(machines.top_scoring_pairs, k=3)),
    ("all pairs", X, machines.majority_vote),
):
    case(
        "machines.predict",
        table,
        ROW_LABELS,
        call=lambda f, x, y, train=train: f(train(x, y), x),
        label=label,
    )
case("machines.kernel_kmeans", GRAM, call=with_a_key, k=3)

BALLOTS = real(5000, 20), WEIGHTS
for name in ("preferences", "borda", "copeland", "kemeny"):
    case(f"consensus.{name}", *BALLOTS, **BY_ROW)
case("consensus.linear_ordering", real(12, 12))


def use(model, x):
    return model.log_prob(x), model.sample(jax.random.key(0), 100)


case(
    "distributions.Mallows",
    X,
    real(N),
    SCALAR,
    call=lambda f, x, *fields: use(f(*fields), x),
)
case(
    "distributions.PlackettLuce",
    X,
    real(N),
    call=lambda f, x, logits: use(f(logits), x),
)
case(
    "distributions.Mixture",
    X,
    real(3),
    real(3, N),
    call=lambda f, x, shares, logits: use(
        f(shares, distributions.PlackettLuce(logits)), x
    ),
)
for name in ("fit_mallows", "fit_plackett_luce"):
    case(f"distributions.{name}", *BALLOTS, **BY_ROW, differentiable=False)
for family in ("mallows", "plackett_luce"):
    case(
        "distributions.fit_mixture",
        BALLOTS[0],
        call=with_a_key,
        label=family,
        family=family,
        num_components=3,
        differentiable=False,
    )

case("adjacency_kernel", X, Y, cyclic=True)
case("permutation_matrix", X, SCALAR, **SMOOTHED)
case("learned_kendall.predict", SECOND, X, SCALAR, **SMOOTHED)
case(
    "kendall_loss",
    X,
    X,
    real(N),
    label="weighted",
    call=lambda f, x, y, u: f(x, y, smoothing=1.0, weights=weights.additive(u)),
)
case("features.signs", X, SCALAR, **SMOOTHED)
case(
    "features.random_mallows",
    X,
    SCALAR,
    num_features=999,
    call=lambda f, x, lam: f(x, lam=lam, key=jax.random.key(0)),
)
case(
    "features.nystrom",
    X,
    Y,
    SCALAR,
    call=lambda f, x, y, lam: f(partial(jaxperm.mallows, lam=lam), x, landmarks=y),
)
case(
    "local_search",
    integer(200),
    real(200, 200),
    call=lambda f, start, a: f(lambda p: (a[p][:, p] * a).sum(), start),
)

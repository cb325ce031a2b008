"""Every public name: a case to lower for accelerators, or a line in `HOST`.

A case is a function and the shapes of its arguments. It is lowered together with its
gradient in every float argument. Choose shapes large enough to take the paths that
real jobs take; nothing is run.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

import jaxperm
from jaxperm import weights

# Python drivers and types, which `jit` never traces.
HOST = {
    f"{module}.{name}"
    for module, names in {
        "crosses": "encode exhaustive fit_cross hardness_instance search "
        "Bounds Cross Encoding GreedyResult Progress SearchResult",
        "distributed": "write_gram PaddedGram",
        "sklearn": "CrossFeatures",
    }.items()
    for name in names.split()
}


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
    return function(kernel, x, mesh=jax.sharding.Mesh(jax.devices()[:4], ("rows",)))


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
case("partial_kendall", LONG, missing="interleave", label="mended")
case("kendall_loss", X, X, SCALAR, call=keywords("smoothing"))

WEIGHTED = partial(case, "weighted_kendall")
WEIGHTED(X, Y, real(N, N), call=keywords("weights"), normalize=True)
WEIGHTED(X, real(N, N), SCALAR, call=keywords("weights", "smoothing"), label="smoothed")
WEIGHTED(real(4, 40), real(40), call=weighted(weights.additive), label="products")
WEIGHTED(
    real(40_000),
    *[real(40_000, 2)] * 2,
    call=weighted(weights.low_rank),
    label="blocks",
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

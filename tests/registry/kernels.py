"""Every kernel: its calls, and the brute-force definition for its properties."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

import jaxperm
from jaxperm import learned_kendall, lists, weights
from tests.reference import fourier, learning
from tests.reference import lists as list_reference
from tests.reference import orders as reference
from tests.registry.calls import (
    BY_ITEM,
    MATRIX,
    ORDERS,
    OTHERS,
    PAIRED,
    ROWS,
    SCALAR,
    VALUES,
    WIDTH,
    add,
    integer,
    real,
)
from tests.registry.functions import SECOND

PAIR, SMOOTHED = (
    {"x": ORDERS, "y": OTHERS},
    {"x": VALUES, "y": OTHERS, "smoothing": WIDTH},
)
GRAM, LONG = real(200, 300), real(4, 40_000)
for name in [
    "concordant_pairs",
    "discordant_pairs",
    "kendall",
    "kendall_distance",
    "spearman",
    "average_kendall",
    "partial_kendall",
]:
    add(name, **PAIR)
for name in ("kendall", "spearman"):
    add(name, "smoothed", **SMOOTHED)
    add(name, "omit, smoothed", x=GRAM, smoothing=WIDTH, missing="omit")
add("discordant_pairs", "one long pair", x=real(20_000), y=real(20_000))
add("kendall", "symmetric", x=GRAM)
add("kendall", "merge network", x=real(64, 40_000))
add("kendall", "omit", **PAIR, missing="omit")
add("kendall_distance", "smoothed", **SMOOTHED, noise="logistic")
add("kendall_distance", "interleave", x=GRAM, y=OTHERS, missing="interleave")
add("kendall", "paired", x=ORDERS, y=PAIRED, paired=True)
add("spearman", "paired", x=real(9, 1, 300), y=GRAM, paired=True, smoothing=WIDTH)
add("mallows", **PAIR, lam=SCALAR)
add("mallows", "float", x=ORDERS, lam=0.5)
add("mallows", "smoothed", **SMOOTHED, lam=SCALAR)
add("position_kernel", **PAIR, degree=2)
add("adjacency_kernel", **PAIR, cyclic=True)
add("partial_kendall", "products", x=GRAM, y=OTHERS, missing="interleave")
add("partial_kendall", "corrected", x=LONG, missing="interleave")
add("weighted_kendall", **PAIR, weights=MATRIX, normalize=True)
add("weighted_kendall", "smoothed", **SMOOTHED, weights=MATRIX)
add(
    "weighted_kendall",
    "products",
    x=real(4, 40, value=ROWS, kind="order"),
    weights=real(40, value=BY_ITEM.value, make=weights.additive),
    normalize=True,
)
add(
    "weighted_kendall",
    "buckets",
    x=real(40_000),
    weights=real(2, 40_000, 2, make=lambda both: weights.low_rank(*both)),
)
add(
    "weighted_kendall",
    "halving",
    x=real(2, 600_000),
    weights=real(600_000, make=weights.multiplicative),
)
add("learned_kendall.kernel", **PAIR, params=SECOND)
FEW = {"x": real(99, 4, value=ROWS, kind="order"), "y": real(9, 4, value=OTHERS.value)}
add("diffusion", **FEW, beta=SCALAR)
add(
    "fourier.spectral_kernel",
    **FEW,
    blocks=real(3, 3, value=np.eye(3), make=lambda block: {(3, 1): block}),
)
add(
    "fourier.spectral_kernel",
    "products",
    x=real(9, 20),
    blocks=real(19, 19, make=lambda block: {(19, 1): block}),
)
LISTS = {
    "a": integer(200, 20, value=ROWS),
    "b": integer(50, 10, value=ROWS[:3, 1:] + 1),
}
add("lists.rbo", **LISTS, p=SCALAR)
add("lists.kendall_distance", **LISTS, penalty=SCALAR)
add("lists.weighted_kendall", **LISTS, weights=real(20, 20, value=MATRIX.value))
add("lists.partial_kendall", **LISTS, num_items=10**6)

N = 9
_rng = np.random.default_rng(0)


class Case(NamedTuple):
    """A public function with options, and `definition(x, y=None)` of its Gram."""

    function: Callable
    kernel: Callable
    definition: Callable
    n: int
    takes_ties: bool = True


def every_kind_of_weights(n):
    """Random weights of either sign, each with the matrix that it stands for."""
    dense, u = _rng.normal(size=(n, n)), _rng.normal(size=n)
    left, right = _rng.normal(size=(2, n, 2))
    k = n // 2 + 1
    return {
        "dense": (lambda: dense, dense),
        "top-k": (partial(weights.top_k, k), reference.top_k(k, n)),
        "additive": (partial(weights.additive, u), np.add.outer(u, u)),
        "multiplicative": (partial(weights.multiplicative, u), np.outer(u, u)),
        "low rank": (partial(weights.low_rank, left, right), left @ right.T),
    }


WEIGHTS = every_kind_of_weights(N)


def cases(n):
    """Every kernel on n items, or on 5 if its definition runs over the whole group."""

    def plain(name, **options):
        function = getattr(jaxperm, name)
        definition = partial(reference.gram, getattr(reference, name), **options)
        return Case(function, partial(function, **options), definition, n)

    def weighted(kind, **options):
        make, matrix = kinds[kind]

        def kernel(x, y=None, **more):
            # Made at each call, so that they follow the x64 setting.
            return jaxperm.weighted_kendall(x, y, weights=make(), **options | more)

        return plain("weighted_kendall", weights=matrix, **options)._replace(
            kernel=kernel
        )

    def with_nothing_missing(missing):
        kernel = partial(jaxperm.partial_kendall, missing=missing)
        return plain("kendall", variant="a")._replace(
            function=kernel.func, kernel=kernel
        )

    def learned_definition(x, y=None):
        left, right = (
            u.ravel() @ learning.higher_order(v) for v in (x, x if y is None else y)
        )
        return left @ right.T

    def on_the_group(function, table, **options):
        def definition(x, y=None):
            return table[fourier.quotients(x, x if y is None else y)]

        return Case(function, partial(function, **options), definition, 5, False)

    kinds = WEIGHTS if n == N else every_kind_of_weights(n)
    u = kinds["dense"][1]
    learned = partial(learned_kendall.kernel, learned_kendall.Params(u, u, 0.0))
    # A multiple of the identity has the partition's character as its kernel.
    blocks = {(4, 1): 30 * np.eye(4), (3, 2): 48 * np.eye(5)}
    characters = [
        fourier.character((4, 1), p) + 2 * fourier.character((3, 2), p)
        for p in fourier.group(5)
    ]
    heat = expm(-0.7 * fourier.laplacian(5))[0]
    return {
        "concordant": plain("concordant_pairs"),
        "discordant": plain("discordant_pairs"),
        "tau-b": plain("kendall"),
        "tau-a": plain("kendall", variant="a"),
        "distance": plain("kendall_distance"),
        "distance, normalised": plain("kendall_distance", normalize=True),
        "mallows": plain("mallows", lam=0.1),
        "mallows, normalised": plain("mallows", lam=2.0, normalize=True),
        "position": plain("position_kernel"),
        "position, cubed": plain("position_kernel", degree=3),
        "spearman": plain("spearman"),
        "average": plain("average_kendall"),
        **{kind: weighted(kind) for kind in kinds},
        "additive, normalised": weighted("additive", normalize=True),
        **{missing: with_nothing_missing(missing) for missing in PARTIAL},
        "learned": Case(learned.func, learned, learned_definition, n),
        "adjacency": plain("adjacency_kernel")._replace(takes_ties=False),
        "tour": plain("adjacency_kernel", cyclic=True, directed=True)._replace(
            takes_ties=False
        ),
        "diffusion": on_the_group(jaxperm.diffusion, heat, beta=0.7),
        "spectral": on_the_group(
            jaxperm.fourier.spectral_kernel, np.array(characters, float), blocks=blocks
        ),
    }


TAKE_SPARSE = {"kendall", "kendall_distance", "mallows", "spearman", "stats.screen"}
TAKE_SPARSE |= {"stats.kendall_test", "stats.spearman_test", "distributed.gram_top_k"}
PARTIAL = ["last", "interleave"]
CASES = cases(N)
KERNELS = {label: case.kernel for label, case in CASES.items()}
DEFINITIONS = {label: case.definition for label, case in CASES.items()}

# These differ from another case by a line of arithmetic, so the tests that compile a
# new program for each kernel leave them out.
_VARIANTS = [
    "discordant",
    "tau-a",
    "distance",
    "distance, normalised",
    "mallows, normalised",
    "position, cubed",
    "top-k",
    "additive",
    "multiplicative",
    "low rank",
    "last",
    "tour",
]
DISTINCT = [label for label in KERNELS if label not in _VARIANTS]
INTEGER = ["concordant", "discordant"]
REAL = [label for label in KERNELS if label not in INTEGER + PARTIAL]
DISTANCES = ["distance", "distance, normalised"]
POSITIVE = [label for label in KERNELS if label not in [*DISTANCES, "discordant"]]


def _with_holes(label, missing, definition=None):
    case = CASES[label]

    def filled(x):
        return case.definition(np.array([*map(reference.with_nan_last, x)]))

    return case._replace(
        kernel=partial(case.kernel, missing=missing),
        definition=partial(reference.gram, definition) if definition else filled,
    )


def _interleaved_mallows(x, y):
    return np.exp(-0.1 * reference.interleaved_distance(x, y))


# The kernels that give NaN a meaning, by the label of their plain case and `missing`.
HOLE_CASES = {
    (label, missing): _with_holes(label, missing, *definition)
    for label, missing, *definition in [
        *((label, "last") for label in ("tau-b", "distance", "mallows", "spearman")),
        *((label, "last") for label in ("average", "additive, normalised")),
        ("distance", "interleave", reference.interleaved_distance),
        ("mallows", "interleave", _interleaved_mallows),
        ("tau-b", "omit", reference.omitting(reference.kendall)),
        ("spearman", "omit", reference.omitting(reference.spearman)),
    ]
}

K, LIST_ITEMS = 6, 10


def _on_lists(name, **options):
    function = getattr(lists, name)
    definition = partial(list_reference.gram, getattr(list_reference, name), **options)
    return Case(function, partial(function, **options), definition, K)


_MATRIX = _rng.normal(size=(K, K))
LIST_CASES = {
    "rbo": _on_lists("rbo", p=0.8),
    "distance": _on_lists("kendall_distance", penalty=0.25),
    "distance, normalised": _on_lists("kendall_distance", normalize=True),
    "weighted": _on_lists("weighted_kendall", weights=_MATRIX),
    "weighted, normalised": _on_lists(
        "weighted_kendall", weights=_MATRIX, normalize=True
    ),
    "partial": _on_lists("partial_kendall", num_items=LIST_ITEMS),
}


def assert_close(actual, expected):
    """Equal to within the rounding of `actual`'s own type."""
    tolerance = {"float32": 3e-6, "float64": 1e-13}.get(actual.dtype.name, 0)
    assert actual.shape == np.shape(expected)
    scale = np.nanmax(np.abs(expected), initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)

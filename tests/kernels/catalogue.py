"""Every kernel with its brute-force definition, for the tests that hold for all."""

from functools import partial

import numpy as np

import jaxperm
from jaxperm import weights
from tests.reference import orders as reference

N = 9
_rng = np.random.default_rng(0)
CASES = {
    "concordant": ("concordant_pairs", {}),
    "discordant": ("discordant_pairs", {}),
    "tau-b": ("kendall", {}),
    "tau-a": ("kendall", {"variant": "a"}),
    "distance": ("kendall_distance", {}),
    "distance, normalised": ("kendall_distance", {"normalize": True}),
    "mallows": ("mallows", {"lam": 0.1}),
    "mallows, normalised": ("mallows", {"lam": 2.0, "normalize": True}),
    "position": ("position_kernel", {}),
    "position, cubed": ("position_kernel", {"degree": 3}),
    "spearman": ("spearman", {}),
    "average": ("average_kendall", {}),
}
KERNELS = {
    label: partial(getattr(jaxperm, name), **options)
    for label, (name, options) in CASES.items()
}
DEFINITIONS = {
    label: partial(reference.gram, getattr(reference, name), **options)
    for label, (name, options) in CASES.items()
}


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


def _weighted(x, y=None, *, make, **options):
    # Made at each call, so that they follow the x64 setting.
    return jaxperm.weighted_kendall(x, y, weights=make(), **options)


WEIGHTS = every_kind_of_weights(N)
for _label, _kind, _options in [
    *((kind, kind, {}) for kind in WEIGHTS),
    ("additive, normalised", "additive", {"normalize": True}),
]:
    _make, _matrix = WEIGHTS[_kind]
    KERNELS[_label] = partial(_weighted, make=_make, **_options)
    DEFINITIONS[_label] = partial(
        reference.gram, reference.weighted_kendall, weights=_matrix, **_options
    )

# With nothing missing, a partial kernel is tau-a.
PARTIAL = ["last", "interleave"]
for _label in PARTIAL:
    KERNELS[_label] = partial(jaxperm.partial_kendall, missing=_label)
    DEFINITIONS[_label] = DEFINITIONS["tau-a"]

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
]
DISTINCT = [label for label in KERNELS if label not in _VARIANTS]
INTEGER = ["concordant", "discordant"]
REAL = [label for label in KERNELS if label not in INTEGER + PARTIAL]
DISTANCES = ["distance", "distance, normalised"]
POSITIVE = [label for label in KERNELS if label not in [*DISTANCES, "discordant"]]


def assert_close(actual, expected):
    """Equal to within the rounding of `actual`'s own type."""
    tolerance = {"float32": 3e-6, "float64": 1e-13}.get(actual.dtype.name, 0)
    assert actual.shape == np.shape(expected)
    scale = np.nanmax(np.abs(expected), initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)

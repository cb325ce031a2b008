"""Every kernel with its brute-force definition, for the tests that hold for all."""

from functools import partial

import numpy as np

import jaxperm
from tests import reference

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
}
KERNELS = {
    label: partial(getattr(jaxperm, name), **options)
    for label, (name, options) in CASES.items()
}
DEFINITIONS = {
    label: partial(reference.gram, getattr(reference, name), **options)
    for label, (name, options) in CASES.items()
}
INTEGER = ["concordant", "discordant"]
REAL = [label for label in CASES if label not in INTEGER]
DISTANCES = ["distance", "distance, normalised"]
POSITIVE = [label for label in CASES if label not in [*DISTANCES, "discordant"]]


def assert_close(actual, expected):
    """Equal to within the rounding of `actual`'s own type."""
    tolerance = {"float32": 3e-6, "float64": 1e-13}.get(actual.dtype.name, 0)
    assert actual.shape == np.shape(expected)
    scale = np.nanmax(np.abs(expected), initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)

"""Exact, fast kernels, models and feature crosses for learning from orders, in JAX."""

import importlib as _importlib
import typing as _typing

from jaxperm import (
    comparisons,
    consensus,
    crosses,
    datasets,
    distributed,
    distributions,
    features,
    fourier,
    learned_kendall,
    lists,
    machines,
    measures,
    quantiles,
    stats,
    suquan,
    weights,
)
from jaxperm._base.packaging import publish as _publish
from jaxperm._kernels.adjacency import adjacency_kernel
from jaxperm._kernels.diffusion import diffusion
from jaxperm._kernels.kendall import (
    concordant_pairs,
    discordant_pairs,
    kendall,
    kendall_distance,
    mallows,
)
from jaxperm._kernels.loss import kendall_loss, spearman_loss
from jaxperm._kernels.partial import partial_kendall
from jaxperm._kernels.positions import position_kernel, spearman
from jaxperm._kernels.weighted import average_kendall, weighted_kendall
from jaxperm._learning.params import FitResult
from jaxperm._local_search import LocalSearchResult, local_search
from jaxperm._native.library import cpu_backend
from jaxperm._orders.embeddings import (
    kendall_embedding,
    permutation_matrix,
    weighted_kendall_embedding,
)
from jaxperm._orders.isotonic import isotonic_regression
from jaxperm._orders.normalize import quantile_normalize
from jaxperm._orders.permutations import compose, inverse, is_permutation
from jaxperm._orders.ranks import from_ordering, rank, to_permutation

__all__ = [
    "FitResult",
    "LocalSearchResult",
    "adjacency_kernel",
    "average_kendall",
    "comparisons",
    "compose",
    "concordant_pairs",
    "consensus",
    "cpu_backend",
    "crosses",
    "datasets",
    "diffusion",
    "discordant_pairs",
    "distributed",
    "distributions",
    "features",
    "fourier",
    "from_ordering",
    "inverse",
    "is_permutation",
    "isotonic_regression",
    "kendall",
    "kendall_distance",
    "kendall_embedding",
    "kendall_loss",
    "learned_kendall",
    "lists",
    "local_search",
    "machines",
    "mallows",
    "measures",
    "partial_kendall",
    "permutation_matrix",
    "position_kernel",
    "quantile_normalize",
    "quantiles",
    "rank",
    "spearman",
    "spearman_loss",
    "stats",
    "suquan",
    "to_permutation",
    "weighted_kendall",
    "weighted_kendall_embedding",
    "weights",
]

__version__ = "0.3.0"

_publish(__name__)

# Hidden from type checkers, which would then accept any misspelt name.
if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Loads an extra at its first use, since what it needs is optional."""
        if name not in ("plot", "sklearn"):
            raise AttributeError(f"module 'jaxperm' has no attribute {name!r}")
        return _importlib.import_module(f"jaxperm.{name}")

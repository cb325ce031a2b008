"""Exact, fast kernels and embeddings for learning from orders, in JAX."""

from jaxperm._embeddings import kendall_embedding, permutation_matrix
from jaxperm._kernels.kendall import (
    concordant_pairs,
    discordant_pairs,
    kendall,
    kendall_distance,
    mallows,
)
from jaxperm._kernels.positions import position_kernel, spearman
from jaxperm._orders import from_ordering, rank, to_permutation
from jaxperm._permutations import compose, inverse, is_permutation

__all__ = [
    "compose",
    "concordant_pairs",
    "discordant_pairs",
    "from_ordering",
    "inverse",
    "is_permutation",
    "kendall",
    "kendall_distance",
    "kendall_embedding",
    "mallows",
    "permutation_matrix",
    "position_kernel",
    "rank",
    "spearman",
    "to_permutation",
]

"""Kernel machines and pair classifiers that scikit-learn lacks.

Each regression or classifier returns a small pytree, which `predict` turns into scores.
"""

from jaxperm.machines._kernel import KernelExpansion, kernel_fisher, kernel_ridge
from jaxperm.machines._kmeans import Clusters, kernel_kmeans
from jaxperm.machines._predict import predict
from jaxperm.machines._votes import AllPairs, TopPairs, majority_vote, top_scoring_pairs

__all__ = [
    "AllPairs",
    "Clusters",
    "KernelExpansion",
    "TopPairs",
    "kernel_fisher",
    "kernel_kmeans",
    "kernel_ridge",
    "majority_vote",
    "predict",
    "top_scoring_pairs",
]

"""Hypothesis tests on orders. They run under `jit` and `vmap`.

`kendall_test` and `spearman_test` ask whether two samples are associated. `mmd_test`
and `hsic_test` take Grams, and ask about whole sets of rankings.
"""

from jaxperm.stats._correlations import CorrelationResult, kendall_test, spearman_test
from jaxperm.stats._shuffles import PermutationResult, hsic_test, mmd_test

__all__ = [
    "CorrelationResult",
    "PermutationResult",
    "hsic_test",
    "kendall_test",
    "mmd_test",
    "spearman_test",
]

"""Hypothesis tests on orders. All but `screen` run under `jit` and `vmap`.

`kendall_test` and `spearman_test` ask whether two samples are associated, and `screen`
finds the pairs that are. `mmd_test` and `hsic_test` take Grams, and ask about whole
sets of rankings.
"""

from jaxperm.stats._correlations import CorrelationResult, kendall_test, spearman_test
from jaxperm.stats._screen import ScreenResult, screen
from jaxperm.stats._shuffles import PermutationResult, hsic_test, mmd_test

__all__ = [
    "CorrelationResult",
    "PermutationResult",
    "ScreenResult",
    "hsic_test",
    "kendall_test",
    "mmd_test",
    "screen",
    "spearman_test",
]

"""One ranking that sums up many: Borda's, Copeland's and Kemeny's.

The functions of `x` take top-k ballots, ties, and counts as weights.
"""

from jaxperm.consensus._ordering import OrderingResult, linear_ordering
from jaxperm.consensus._rules import borda, copeland, kemeny, preferences

__all__ = [
    "OrderingResult",
    "borda",
    "copeland",
    "kemeny",
    "linear_ordering",
    "preferences",
]

"""Measures on top-k lists, whose cost does not depend on the size of the catalogue.

A list holds integer item IDs, best first, and is padded at its end with -1. `a` and `b`
are `(k,)` or `(m, k)`, and their k may differ. Results have the shapes of a kernel.

An ID that is repeated or below -1, or that follows the padding, raises a `ValueError`.
Under `jit` it gives NaN for that list.
"""

from jaxperm.lists._measures import (
    kendall_distance,
    partial_kendall,
    rbo,
    weighted_kendall,
)

__all__ = ["kendall_distance", "partial_kendall", "rbo", "weighted_kendall"]

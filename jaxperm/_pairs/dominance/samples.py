"""What the algorithms for dominance sums take.

The dominance sum of two samples x and y is Σ g_i h_j over the items i and j with
x_i < x_j and y_i < y_j. Here g is the product of the samples' `earlier` weights, and h
combines their `later` weights.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from jax import Array

from jaxperm._inputs.orders import Orders

Combine: TypeAlias = Callable[[Array, Array], Array]


class WeightFactors(NamedTuple):
    """Samples `(m, n)`, and `(r, n)` factors of their weights, `left.T @ right`."""

    orders: Orders
    left: Array
    right: Array


class WeightedSamples(NamedTuple):
    """Samples with two weights for each item. Each field is `(..., n)`."""

    items: Array  # by position, ties broken
    position: Array  # by item, ties broken
    start: Array  # by item, the first position of its tied group
    earlier: Array  # by item, its weight as the earlier of a pair
    later: Array  # by item, its weight as the later

"""Vectors whose inner products are a kernel, for when its Gram is too large.

A linear model on them stands in for the kernel machine. A row's features do not depend
on the other rows, so a large data set can go through in batches.
"""

from jaxperm.features._nystrom import nystrom
from jaxperm.features._signs import random_mallows, signs

__all__ = ["nystrom", "random_mallows", "signs"]

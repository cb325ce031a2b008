"""The sizes and places of the blocks that a Gram is taken in."""

from typing import Any

import jax

from jaxperm import _inputs
from jaxperm._steps import even_size

_CPU_BLOCK = 1024
_ACCELERATOR_BLOCK = 8192


def as_block_size(block_size: Any) -> int:
    if block_size is not None:
        return _inputs.as_count(block_size, "block_size")
    return _CPU_BLOCK if jax.default_backend() == "cpu" else _ACCELERATOR_BLOCK


def slices(length: int, most: int) -> list[slice]:
    """Slices of one size, so that one shape is compiled. The last may overlap."""
    size = even_size(length, most)
    starts = (min(start, length - size) for start in range(0, length, size))
    return [slice(start, start + size) for start in starts]

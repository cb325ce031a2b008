"""Grams that outgrow one device: split over several, or never stored at all."""

from jaxperm.distributed._blocks import gram_matvec, write_gram
from jaxperm.distributed._padded import PaddedGram
from jaxperm.distributed._sharded import gram

__all__ = ["PaddedGram", "gram", "gram_matvec", "write_gram"]

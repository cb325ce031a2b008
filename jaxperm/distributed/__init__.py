"""Grams that outgrow one device: split over several, or never stored at all."""

from jaxperm.distributed._matvec import gram_matvec
from jaxperm.distributed._padded import PaddedGram
from jaxperm.distributed._sharded import gram
from jaxperm.distributed._top_k import TopK, gram_top_k
from jaxperm.distributed._writing import write_gram

__all__ = ["PaddedGram", "TopK", "gram", "gram_matvec", "gram_top_k", "write_gram"]

"""Fourier analysis on the symmetric group, for small numbers of items."""

from jaxperm.fourier._irreps import irrep
from jaxperm.fourier._partitions import partitions
from jaxperm.fourier._spectra import spectral_kernel, spectrum
from jaxperm.fourier._transform import inverse_transform, transform

__all__ = [
    "inverse_transform",
    "irrep",
    "partitions",
    "spectral_kernel",
    "spectrum",
    "transform",
]

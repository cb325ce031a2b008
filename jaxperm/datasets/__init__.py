"""Reads files of rankings, and fetches public data. It needs `jaxperm[datasets]`."""

from jaxperm.datasets._fetch import Dataset, fetch
from jaxperm.datasets._preflib import Profile, read_preflib

__all__ = ["Dataset", "Profile", "fetch", "read_preflib"]

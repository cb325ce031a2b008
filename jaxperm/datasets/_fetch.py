"""Downloads a data set from its public origin, checks it, converts it and keeps it."""

import importlib.resources
import os
import tempfile
import tomllib
import urllib.parse
from pathlib import Path
from typing import Any, NamedTuple

from jaxperm._base.packaging import needs
from jaxperm._inputs import checks

_RETRIES = 2


class Dataset(NamedTuple):
    """The result of `fetch`.

    Attributes:
      path: the converted file.
      credit: who collected the data, to cite if you use it.
    """

    path: Path
    credit: str


def fetch(name: str, *, folder: str | os.PathLike[str] | None = None) -> Dataset:
    """A data set of the experiments and benchmarks, downloaded at its first use.

    Each file comes from a fixed commit or an official archive, and must match its
    checksum. jaxperm distributes none of them, and has not verified their licences.

    Args:
      name: such as `"colon_alon.npz"` or `"apa1980.csv.gz"`. The manual's page on
        experiments lists them all, as does the error for an unknown one.
      folder: where to keep the files. By default it is the environment variable
        `JAXPERM_DATA`, or else the user's cache folder.

    Returns:
      A `Dataset`, with the file's `path` and the collectors' `credit`.

    Raises:
      OSError: if three tries to download a file fail, or give the wrong bytes. The
        error has the address and the checksum, and where to put the file by hand.

    Examples:
      >>> path, credit = jaxperm.datasets.fetch("colon_alon.npz")  # doctest: +SKIP
      >>> print(path.name, credit)  # doctest: +SKIP
      colon_alon.npz Alon et al., 1999
    """
    known = sources()
    checks.check_option(name, "name", tuple(known))
    with needs("datasets", "`datasets.fetch`"):
        import pooch

        from jaxperm.datasets import _converters
    source = known[name]
    root = Path(folder or os.environ.get("JAXPERM_DATA") or pooch.os_cache("jaxperm"))
    path = root.expanduser() / name

    def download(file: str, checksum: str) -> Path:
        address = source["address"] + urllib.parse.quote(file)
        place = root.expanduser() / "sources" / Path(file).name
        registry, urls = {place.name: checksum}, {place.name: address}
        store = pooch.Pooch(place.parent, "", registry, urls, retry_if_failed=_RETRIES)
        try:
            return Path(store.fetch(place.name))
        except (OSError, ValueError) as error:
            fault = f"Could not download {address} ({type(error).__name__})."
            # pooch's error for a download with another checksum.
            if not isinstance(error, OSError):
                fault = f"The file from {address} has the wrong checksum."
            if place.exists():
                fault = f"{place} has the wrong checksum. {fault}"
            raise OSError(
                f"{fault} Get the file with the checksum {checksum} in another way, "
                f"save it as {place}, and try again."
            ) from error

    if not path.exists():
        files = [download(*entry) for entry in source["files"].items()]
        path.parent.mkdir(parents=True, exist_ok=True)
        # Moved into place once it is whole, so that an interruption leaves nothing.
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            getattr(_converters, source["convert"])(Path(scratch, path.name), *files)
            Path(scratch, path.name).replace(path)
    return Dataset(path, source["credit"])


def sources() -> dict[str, Any]:
    table = importlib.resources.files("jaxperm.datasets") / "_sources.toml"
    return tomllib.loads(table.read_text("utf-8"))

"""Loads the native library, picks an instruction set, and registers it with XLA."""

import ctypes
import functools
import importlib.metadata
import itertools
import os
import warnings
from pathlib import Path

import jax

from jaxperm._base.choices import choose

BACKENDS = ("avx512vbmi2", "avx512", "avx2", "neon", "scalar", "jax")
_ROUTINES = (
    "sort",
    "count",
    "correlations",
    "shapes",
    "list_overlaps",
    "list_depths",
    "list_weights",
    "dominance",
    "dominance_pullback",
    "isotonic",
    "normalize",
    "mean_quantiles",
    "ordering",
    "votes",
    "top_pairs",
    "cells",
    "signs",
    "sign_changes",
    "disorder",
)
# `kInterface` in ffi.cc.
_INTERFACE = 6
# An isolated build would take the pinned headers again, which XLA may have outgrown.
_REBUILD = (
    "To build it for the JAX that you have, run `pip install scikit-build-core cmake`, "
    "and then, in jaxperm's source folder, "
    "`pip install --no-build-isolation --no-deps --force-reinstall .`"
)


def cpu_backend() -> str:
    """Names the code that sorts samples and counts pairs on a CPU.

    By default it is the best that the CPU has. The environment variable `JAXPERM_CPU`,
    read once at first use, asks for a lower one by the same names. All give the same
    ranks and counts.

    Returns:
      The instruction set of the native library: `"avx512vbmi2"`, `"avx512"`, `"avx2"`,
      `"neon"`, or `"scalar"` for plain loops. It is `"jax"` if the library was not
      built or does not load, and everything then runs in pure JAX, more slowly.

    Raises:
      ValueError: if `JAXPERM_CPU` is unknown, or cannot run here.

    Examples:
      >>> print(jaxperm.cpu_backend())  # doctest: +SKIP
      avx2
    """
    return _selected() if is_active() else "jax"


def is_active() -> bool:
    return choose("native", _selected() != "jax")


@functools.cache
def _selected() -> str:
    return select(os.environ.get("JAXPERM_CPU") or None)


def select(wanted: str | None) -> str:
    """Puts the wanted or the best back end to use, or the next if that is faulty."""
    if wanted is not None and wanted not in BACKENDS:
        listed = ", ".join(map(repr, BACKENDS))
        raise ValueError(f"`JAXPERM_CPU` must be one of {listed}, but is {wanted!r}.")
    if wanted == "jax":
        return wanted
    names, library = supported(), _library()
    if wanted is not None and wanted not in names:
        cause = "this CPU lacks it" if library else "the native library is not loaded"
        raise ValueError(
            f"`JAXPERM_CPU` is {wanted!r}, but {cause}. The choices here are "
            f"{', '.join(map(repr, [*names, 'jax']))}."
        )
    for index in range(names.index(wanted) if wanted else 0, len(names)):
        if library and library.jaxperm_select_backend(ctypes.c_size_t(index)):
            return names[index]
        warnings.warn(
            f"jaxperm's {names[index]} code disagrees with its plain loops on this "
            "machine, so a slower back end is used. Please report this.",
            RuntimeWarning,
            stacklevel=2,
        )
    return "jax"


def supported() -> list[str]:
    """The native back ends that can run here, the best first."""
    if (library := _library()) is None:
        return []
    names = map(library.jaxperm_backend_name, map(ctypes.c_size_t, itertools.count()))
    return [name.decode() for name in itertools.takewhile(bool, names)]


def _path() -> Path:
    # Not beside this file: in a checkout, only the installed package has the library.
    package = importlib.metadata.distribution("jaxperm")
    return Path(str(package.locate_file("jaxperm/_native/libjaxperm.so")))


@functools.cache
def _library() -> ctypes.CDLL | None:
    try:
        path = _path()
        # Until the CPU backend starts, XLA only queues handlers, and one that it then
        # refuses would break that backend for every caller.
        jax.devices("cpu")
    except (importlib.metadata.PackageNotFoundError, RuntimeError):
        return None
    if not path.exists():
        return None
    try:
        library = ctypes.CDLL(str(path))
        if library.jaxperm_interface() != _INTERFACE:
            raise OSError("it was built from another version of jaxperm")
        for routine in _ROUTINES:
            name = f"jaxperm_{routine}"
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]), "cpu")
    except (OSError, AttributeError, RuntimeError) as error:
        warnings.warn(
            f"jaxperm's native library did not load ({error}), so everything runs in "
            f"pure JAX, more slowly. {_REBUILD}",
            RuntimeWarning,
            stacklevel=2,
        )
        return None
    library.jaxperm_backend_name.restype = ctypes.c_char_p
    library.jaxperm_select_backend.restype = ctypes.c_bool
    return library

"""Choosing what runs on a CPU, within one process."""

import contextlib

import jax

from jaxperm._native import library

# Not `JAXPERM_CPU`'s choice alone: all that this machine has.
NATIVE = library.supported()
EVERY = [*NATIVE, "jax"]


@contextlib.contextmanager
def use(name):
    """Runs on this back end. One compiled program serves all the native ones."""
    read, before = library._backend, library._backend()
    retrace = (name == "jax") != (before == "jax")

    def switch(wanted, reader):
        assert library.select(wanted) == wanted
        library._backend = reader
        if retrace:
            jax.clear_caches()

    switch(name, lambda: name)
    try:
        yield name
    finally:
        switch(before, read)

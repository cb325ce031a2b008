"""Every way to count pairs and to sum weights, as the choices that force it."""

import contextlib

import jax

from jaxperm._base import choices
from jaxperm._native import library

ON_CPU = jax.default_backend() == "cpu"
# All that this machine has, whatever `JAXPERM_CPU` asks for.
NATIVE = library.supported() if ON_CPU else []
BACKENDS = [*NATIVE, "jax"]

_in_use = [library.cpu_backend()]

PURE_COUNTS = {
    f"{method}, {platform}": {"backend": "jax", "count": method, "platform": platform}
    for method in ("signs", "merge")
    for platform in ("cpu", "accelerator")
}
COUNTS = PURE_COUNTS | {
    f"{method}, {backend}": {"backend": backend, "native_count": method}
    for method in ("bits", "paired", "splits", "merges")
    for backend in NATIVE
}
SUMS = {
    **{name: {"backend": name, "dominance": "native"} for name in NATIVE},
    "products": {"dominance": "products"},
    # Short unrolling gives several buckets and steps at small n, in far less code.
    "buckets": {"dominance": "buckets", "unrolled": 2},
    "halving": {"dominance": "halving"},
}


@contextlib.contextmanager
def force(backend=None, **wanted):
    """Forces choices. Instruction sets share their programs, so none compiles again."""
    with contextlib.ExitStack() as stack:
        if backend in NATIVE:
            stack.callback(library.select, _in_use[-1])
            stack.callback(_in_use.pop)
            _in_use.append(library.select(backend))
        if backend and (backend in NATIVE) != library.is_active():
            wanted["native"] = backend in NATIVE
        made = stack.enter_context(choices.force(**wanted))
        yield made

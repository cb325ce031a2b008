"""Every way to count pairs and to sum weights, as the choices that force it."""

from jaxperm._native import library

# All that this machine has, whatever `JAXPERM_CPU` asks for.
NATIVE = library.supported()
BACKENDS = [*NATIVE, "jax"]

PURE_COUNTS = {
    f"{method}, {platform}": {"backend": "jax", "count": method, "platform": platform}
    for method in ("signs", "merge")
    for platform in ("cpu", "accelerator")
}
COUNTS = PURE_COUNTS | {
    f"{method}, {backend}": {"backend": backend, "native_count": method}
    for method in ("bits", "paired", "splits")
    for backend in NATIVE
}
SUMS = {
    **{name: {"backend": name, "dominance": "native"} for name in NATIVE},
    "products": {"dominance": "products"},
    # Short unrolling gives several buckets and steps at small n, in far less code.
    "buckets": {"dominance": "buckets", "unrolled": 2},
    "halving": {"dominance": "halving"},
}

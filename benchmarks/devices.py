"""Checks and times each path on the device that JAX finds: a CPU, GPU or TPU.

It stops at the first wrong result. Jobs are smaller on a CPU. PROFILE names a folder
for a trace of the Kendall Gram.
"""

import functools
import importlib.util
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from measure import duration, label, row, run_sections, scores, table, timed, warm
from scipy import special, stats

import jaxperm
from jaxperm import distributed

# Leaves room on a GPU for PyTorch. JAX reads this at its first use of a device.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

Vector = npt.NDArray[np.float64]


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def check(gram: Any, x: Any, definition: Callable[[Vector, Vector], float]) -> None:
    """Compares a few entries, from either side of the diagonal, with float64."""
    last = len(x) - 1
    for i, j in [(0, 0), (0, last), (last, last // 3), (last // 2, last // 2 + 1)]:
        a, b = (np.asarray(x[k], np.float64) for k in (i, j))
        np.testing.assert_allclose(gram[i, j], definition(a, b), rtol=2e-4, atol=2e-6)


def tau(a: Vector, b: Vector) -> float:
    return stats.kendalltau(a, b).statistic


def product_rate(operand: Any, accumulator: Any) -> float:
    """Operations a second in a large square product, a multiply-add being two."""
    side = 1024 if on_cpu() else 8192
    # Not constants, on which a card draws less power and runs faster.
    a, b = (jnp.sign(scores(side, side)).astype(operand) for _ in range(2))
    product = jax.jit(functools.partial(jnp.inner, preferred_element_type=accumulator))
    # Ten at once, so that waiting for the device does not count.
    return 10 * 2 * side**3 / warm(lambda: [product(a, b) for _ in range(10)])[0]


def torch_grams(x: npt.NDArray[np.float32]) -> dict[str, Callable[[], Any]]:
    """Tau-b as a plain product of sign matrices, in the two types that are exact."""
    if importlib.util.find_spec("torch") is None:
        return {}
    import torch

    if not (on_cpu() or (jax.default_backend() == "gpu" and torch.cuda.is_available())):
        return {}
    device = "cpu" if on_cpu() else "cuda"
    # TF32 holds signs exactly, and its float32 sums are exact up to 2**24.
    torch.set_float32_matmul_precision("high")
    samples = torch.from_numpy(x).to(device)
    m, n = x.shape
    pairs = torch.triu_indices(n, n, 1, device=device)
    # The int8 product needs a multiple of 8 columns. The pair (0, 0) has sign 0.
    pairs = torch.nn.functional.pad(pairs, (0, -pairs.shape[1] % 16))

    def gram(dtype: Any, product: Callable[[Any, Any], Any]) -> Any:
        total = torch.zeros(m, m, device=device)
        for first, second in pairs.split(2**14, dim=1):
            signs = torch.sign(samples[:, second] - samples[:, first])
            signs = signs.to(dtype).contiguous()
            total += product(signs, signs.T)
        scale = total.diagonal().rsqrt()
        result = total * scale[:, None] * scale[None, :]
        if device == "cuda":
            torch.cuda.synchronize()
        return result

    grams = {"PyTorch, float32": lambda: gram(torch.float32, torch.matmul)}
    if device == "cuda":
        grams["PyTorch, int8"] = lambda: gram(torch.int8, torch._int_mm)
    return grams


def kendall_gram() -> None:
    m, n = (400, 500) if on_cpu() else (10_000, 1000)
    x = scores(m, n)
    on_device = jnp.asarray(x)
    seconds, gram = warm(lambda: jaxperm.kendall(on_device))
    check(gram, x, tau)
    if folder := os.environ.get("PROFILE"):
        with jax.profiler.trace(folder, create_perfetto_trace=True):
            jaxperm.kendall(on_device).block_until_ready()
    table(f"Kendall Gram, {label(m, n)}", "Method", "Time", "Over jaxperm's")
    row("jaxperm", duration(seconds), "")
    for name, job in torch_grams(x).items():
        peer_seconds, peer = warm(job, repeats=3)
        np.testing.assert_allclose(gram, peer.cpu().numpy(), atol=1e-5)
        row(name, duration(peer_seconds), f"{peer_seconds / seconds:.2f}")

    # One multiply-add for each pair of items and each entry.
    pairs = n * (n - 1) / 2
    triangle, whole = m * (m + 1) * pairs / seconds, 2 * m * m * pairs / seconds
    table(
        "Against the device's own products (the aim on an H100 is 0.8 of int8)",
        "Product",
        "Operations a second",
        "The Gram's share, by one triangle",
        "By all entries",
    )
    for name, types in {
        "int8": (jnp.int8, jnp.int32),
        "bfloat16": (jnp.bfloat16, jnp.float32),
    }.items():
        rate = product_rate(*types)
        row(name, f"{rate:.3g}", f"{triangle / rate:.2f}", f"{whole / rate:.2f}")


def weighted(a: Vector, b: Vector) -> float:
    """The kernel with multiplicative hyperbolic weights, one item at a time."""
    u = 1 / ((stats.rankdata(a, "min") + 1) * (stats.rankdata(b, "min") + 1))
    return sum(u[i] * u[(a[i] < a) & (b[i] < b)].sum() for i in range(len(a)))


def smooth_signs(a: Vector) -> Vector:
    return 2 * special.expit(np.subtract.outer(a, a)) - 1


def smooth_tau(a: Vector, b: Vector) -> float:
    left, right = smooth_signs(a), smooth_signs(b)
    return np.vdot(left, right) / (np.linalg.norm(left) * np.linalg.norm(right))


def paths() -> None:
    def hyperbolic(x: jax.Array) -> jax.Array:
        u = jaxperm.weights.hyperbolic(x.shape[1])
        return jaxperm.weighted_kendall(x, weights=jaxperm.weights.multiplicative(u))

    smoothed = functools.partial(jaxperm.kendall, smoothing=1.0, noise="logistic")
    table("Each path", "Gram", "m × n", "Time", "First call")
    for name, kernel, definition, small, large in [
        ("`kendall`, short rows", jaxperm.kendall, tau, (2000, 20), (20_000, 20)),
        ("`kendall`, long rows", jaxperm.kendall, tau, (12, 10**5), (128, 10**5)),
        ("`kendall`, one pair", jaxperm.kendall, tau, (2, 10**6), (2, 10**6)),
        ("weighted, short rows", hyperbolic, weighted, (256, 20), (4000, 256)),
        ("weighted, long rows", hyperbolic, weighted, (16, 10**4), (256, 10**4)),
        ("smoothed", smoothed, smooth_tau, (64, 500), (2000, 1000)),
        (
            "`spearman`",
            jaxperm.spearman,
            lambda a, b: stats.spearmanr(a, b).statistic,
            (500, 1000),
            (10_000, 1000),
        ),
    ]:
        shape = small if on_cpu() else large
        x = scores(*shape)
        job = functools.partial(jax.jit(kernel), jnp.asarray(x))
        first, gram = timed(job)
        check(gram, x, definition)
        row(name, label(*shape), duration(warm(job, repeats=3)[0]), duration(first))


def losses_and_fits() -> None:
    n, battles = (2**14, 10**5) if on_cpu() else (2**20, 10**7)
    table("Smoothing and fits", "Job", "Size", "Time", "First call")

    def report(name: str, size: int, job: Callable[[], Any]) -> Any:
        first, result = timed(job)
        row(name, label(size), duration(warm(job, repeats=3)[0]), duration(first))
        return result

    x, options = scores(n), {"smoothing": 1.0, "noise": "logistic"}
    on_device, some = jnp.asarray(x), np.arange(0, n, n // 8)
    ranks = report("smoothed `rank`", n, lambda: jaxperm.rank(on_device, **options))
    chances = special.expit(np.subtract.outer(x[some], x, dtype=float))
    np.testing.assert_allclose(
        np.asarray(ranks)[some], chances.sum(1) - 0.5, 0, 2e-6 * n
    )

    # With the scores for targets, a score's slope has a sum for each side of it.
    gradient = jax.jit(jax.grad(functools.partial(jaxperm.kendall_loss, **options)))
    found = report(
        "`kendall_loss`, gradient", n, lambda: gradient(on_device, on_device)
    )
    signs = np.sign(np.subtract.outer(x[some], x))
    expected = -(signs * chances * (1 - chances)).sum(1) / (n * (n - 1) / 2)
    np.testing.assert_allclose(
        np.asarray(found)[some], expected, 0, 1e-3 * abs(expected).max()
    )

    logits, first = np.linspace(-1, 1, 100), np.arange(battles) % 100
    second = (first + 1 + np.arange(battles) // 100 % 99) % 100
    data = jax.device_put(
        [first, second, special.expit(logits[first] - logits[second])]
    )
    fit = jax.jit(functools.partial(jaxperm.comparisons.fit, num_items=100))
    ratings = report("`comparisons.fit`", battles, lambda: fit(*data))
    np.testing.assert_allclose(ratings.logits, logits, atol=1e-4)


def large_grams() -> None:
    m, n = (4000, 20) if on_cpu() else (20_000, 200)
    mesh = jax.make_mesh((jax.local_device_count(),), ("rows",))
    x, v = jnp.asarray(scores(m, n)), jnp.asarray(scores(m))
    kernel = jaxperm.discordant_pairs
    table(f"`jaxperm.distributed`, {label(m, n)}", "Job", "Devices", "Time")
    seconds, expected = warm(lambda: kernel(x), repeats=3)
    expected = np.asarray(expected)
    row("`discordant_pairs`", "1", duration(seconds))

    seconds, gram = warm(lambda: distributed.gram(kernel, x, mesh=mesh), repeats=3)
    np.testing.assert_array_equal(gram, expected)
    row("`gram`", str(mesh.size), duration(seconds))

    job = functools.partial(distributed.gram_matvec, kernel, x, v=v, mesh=mesh)
    seconds, product = warm(job, repeats=3)
    wanted = expected[::97] @ np.asarray(v, np.float64)
    scale = np.linalg.norm(expected[0]) * np.abs(v).max()
    np.testing.assert_allclose(np.asarray(product)[::97], wanted, atol=1e-5 * scale)
    row("`gram_matvec`", str(mesh.size), duration(seconds))


if __name__ == "__main__":
    run_sections(
        __doc__,
        gram=kendall_gram,
        paths=paths,
        fits=losses_and_fits,
        distributed=large_grams,
    )

"""Times the Fourier transform, the irreducible representations and their kernels."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array
from measure import (
    duration,
    in_fresh_process,
    label,
    row,
    run_sections,
    scores,
    table,
    take_turns,
    timed,
    warm,
)
from scipy import sparse
from scipy.sparse.linalg import expm_multiply

import jaxperm
from jaxperm import fourier

N = 8
GROUP = np.array(list(itertools.permutations(range(N))), np.int32)
# All the matrices would fill 6.5 GB. The direct sum costs the same for every term.
DIRECT_TERMS = 1008


def transform() -> None:
    values, some = (
        np.zeros(len(GROUP), np.float32),
        GROUP[:: len(GROUP) // DIRECT_TERMS],
    )
    weights = values[:: len(GROUP) // DIRECT_TERMS] = scores(DIRECT_TERMS)

    @jax.jit
    def matrices(p: Array) -> Array:
        blocks = (fourier.irrep(p, shape) for shape in fourier.partitions(N))
        return jnp.hstack([block.reshape(len(p), -1) for block in blocks])

    stored, blocks = np.asarray(matrices(some)), fourier.transform(values)
    entries = np.concatenate([np.ravel(block) for block in blocks.values()])
    np.testing.assert_allclose(entries, weights @ stored, atol=1e-3)

    ours, back = take_turns(
        partial(fourier.transform, values),
        partial(fourier.inverse_transform, blocks),
        repeats=101,
    )
    # Apart from the above, since NumPy's threads spin for a while after a product.
    direct = take_turns(
        lambda: weights @ np.asarray(matrices(some)),
        lambda: weights @ stored,
    )
    table(f"Transform, n = {N}", "Job", "Time", "Times as long")
    row("`transform`", duration(ours), "1")
    row("`inverse_transform`", duration(back), f"{back / ours:.1f}")
    for name, seconds in zip(
        ("through `irrep`", "of stored matrices"), direct, strict=True
    ):
        seconds *= len(GROUP) / DIRECT_TERMS
        row(f"Direct sum {name}", duration(seconds), f"{seconds / ours:,.0f}")


def places(x: npt.NDArray, y: npt.NDArray) -> npt.NDArray:
    """Where σx σy⁻¹ stands in `GROUP`. SciPy gets jaxperm's quick way to find out."""
    worth = np.float32([math.factorial(N - 1 - a) for a in range(N)])[y]
    after = np.float32(x[:, :, None] > x[:, None, :]).reshape(len(x), -1)
    before = (y[:, :, None] < y[:, None, :]) * worth[:, :, None]
    return (after @ before.reshape(len(y), -1).T).astype(np.int32)


def diffusion() -> None:
    x, identity = scores(1000, N), np.eye(1, len(GROUP), dtype=np.float32)[0]
    swapped = np.vstack([GROUP + (k == GROUP) - (k + 1 == GROUP) for k in range(N - 1)])
    starts = np.tile(np.arange(len(GROUP)), N - 1)
    edges = np.ones(len(starts), np.float32), (starts, places(swapped, GROUP[:1])[:, 0])
    laplacian = sparse.csgraph.laplacian(sparse.csr_array(edges)).tocsr()

    def scipy_gram(beta: float) -> npt.NDArray:
        sigma = x.argsort().argsort()
        return expm_multiply(-beta * laplacian, identity)[places(sigma, sigma)]

    gradient = jax.jit(jax.grad(lambda beta, x: jaxperm.diffusion(x, beta=beta).sum()))
    title = f"Diffusion Gram, {label(*x.shape)}"
    table(title, "`beta`", "SciPy", "jaxperm", "Times faster", "Its gradient")
    for beta in (0.1, 0.5, 5.0, 50.0):
        jobs = partial(scipy_gram, beta), partial(jaxperm.diffusion, x, beta=beta)
        expected = jobs[0]()
        np.testing.assert_allclose(jobs[1](), expected, atol=1e-4 * expected.max())
        theirs, ours, backward = take_turns(*jobs, partial(gradient, beta, x))
        times = duration(theirs), duration(ours), f"{theirs / ours:.1f}"
        row(f"{beta:g}", *times, duration(backward))


def jobs() -> dict[str, Callable[[], Any]]:
    def spectral(m: int, *shapes: tuple[int, ...]) -> Callable[[], Array]:
        sizes = {(19, 1): 19, (18, 1, 1): 171}
        blocks = {shape: np.eye(sizes[shape], dtype=np.float32) for shape in shapes}
        return partial(fourier.spectral_kernel, scores(m, 20), blocks=blocks)

    return {
        **{
            f"`transform`, n = {n}": partial(
                fourier.transform, scores(math.factorial(n))
            )
            for n in (8, 9)
        },
        **{
            f"`diffusion`, {label(1000, n)}, `beta` 0.5": partial(
                jaxperm.diffusion, scores(1000, n), beta=0.5
            )
            for n in (8, 9)
        },
        "`irrep`, (18, 1, 1)": partial(fourier.irrep, scores(20).argsort(), (18, 1, 1)),
        "`spectral_kernel`, 1,000 × 20, on (19, 1)": spectral(1000, (19, 1)),
        "`spectral_kernel`, 100 × 20, on (18, 1, 1)": spectral(100, (18, 1, 1)),
    }


def first_and_warm(name: str) -> tuple[float, float]:
    job = jobs()[name]
    jax.block_until_ready(jnp.ones(1))
    return timed(job)[0], warm(job)[0]


def first_calls() -> None:
    table("In a fresh process", "Job", "First call", "Warm")
    for name in jobs():
        row(name, *map(duration, in_fresh_process(first_and_warm, name)))


if __name__ == "__main__":
    run_sections(__doc__, transform=transform, diffusion=diffusion, first=first_calls)

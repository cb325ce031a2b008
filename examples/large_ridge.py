"""
Regress past the size of a Gram
===============================

Kernel ridge regression on 50,000 rankings, whose 10 GB Gram is never stored.

Conjugate gradients solve (K + ridge · I) alpha = y with ``gram_matvec``. A Nyström
approximation of K, from a few of the samples, preconditions them. It changes only how
many steps they take, not the solution.
"""

import argparse
import functools
import resource
import sys
import time
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib import pyplot

import jaxperm
from jaxperm.distributed import gram_matvec

ITEMS = 20
HELD_OUT = 2000
RIDGE = 0.5
kernel = functools.partial(jaxperm.mallows, lam=0.01)


def playlists(samples: int) -> tuple[Array, Array]:
    """Random orders of tracks, each with a noisy value that favours the first ones."""
    rng = np.random.default_rng(0)
    positions = jaxperm.rank(rng.random((samples, ITEMS)))
    value = 0.8**positions @ rng.normal(size=ITEMS)
    return positions, (value - value.mean()) / value.std() + rng.normal(0, 0.1, samples)


def nystrom_inverse(x: Array, landmarks: int) -> Callable[[Array], Array]:
    """v ↦ (F Fᵀ + ridge · I)⁻¹ v by Woodbury's identity, where F Fᵀ approximates K."""
    features = jaxperm.features.nystrom(kernel, x, landmarks=x[:landmarks])
    inner = jnp.einsum("ij,ik->jk", features, features) + RIDGE * jnp.eye(landmarks)
    factor = jax.scipy.linalg.cho_factor(inner)

    def inverse(v: Array) -> Array:
        return (v - features @ jax.scipy.linalg.cho_solve(factor, v @ features)) / RIDGE

    return inverse


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=50_000)
    parser.add_argument("--landmarks", type=int, default=1000)
    arguments = parser.parse_args()
    start = time.perf_counter()
    (x_test, x), (y_test, y) = (
        jnp.split(a, [HELD_OUT]) for a in playlists(HELD_OUT + arguments.samples)
    )

    def system(alpha: Array) -> Array:
        return gram_matvec(kernel, x, v=alpha) + RIDGE * alpha

    # Otherwise a GPU or TPU would round the preconditioner's products.
    with jax.default_matmul_precision("highest"):
        inverse = nystrom_inverse(x, arguments.landmarks)
        alpha, _ = jax.scipy.sparse.linalg.cg(
            system, y, M=inverse, tol=1e-3, maxiter=40
        )

    residual = jnp.linalg.norm(system(alpha) - y) / jnp.linalg.norm(y)
    error = gram_matvec(kernel, x_test, x, v=alpha) - y_test
    print(f"relative residual: {residual:.1e}")
    print(f"held-out R²: {1 - jnp.mean(error**2) / y_test.var():.3f}")
    print(f"seconds: {time.perf_counter() - start:.0f}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"peak GB: {peak * (1 if sys.platform == 'darwin' else 1024) / 1e9:.2f}")
    pyplot.scatter(y_test, y_test + error, s=4)
    pyplot.xlabel("true value of a held-out playlist")
    pyplot.ylabel("predicted value")
    pyplot.show()


if __name__ == "__main__":
    main()

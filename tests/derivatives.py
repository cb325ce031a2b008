"""A check of derivatives that compiles one program, where `check_grads` needs many."""

import jax
import jax.numpy as jnp
import numpy as np


def assert_derivatives(function, *arguments, order=1, step=1e-6, tolerance=1e-6):
    """Compares both modes with central differences, along a random direction.

    The arguments are pytrees of floats, and x64 must be on. The second order is
    forward mode over reverse.

    Returns:
      The compiled function, for other arguments of the same shapes. It gives the value,
      and the gradient of a random sum of the entries that are not NaN.
    """
    rng = np.random.default_rng(1)
    arguments = jax.tree.map(lambda leaf: np.asarray(leaf, float), arguments)
    direction = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape), arguments)

    def with_gradient(*arguments):
        value, backward = jax.vjp(function, *arguments)
        cotangent = np.random.default_rng(2).normal(size=value.shape)
        cotangent = jnp.where(jnp.isnan(value), 0, cotangent)
        return value, (value * cotangent).sum(), backward(cotangent)

    @jax.jit
    def evaluate(arguments):
        if order == 2:
            return jax.jvp(with_gradient, arguments, direction)
        return with_gradient(*arguments), jax.jvp(function, arguments, direction)[1:]

    def at(distance):
        moved = jax.tree.map(lambda a, d: a + distance * d, arguments, direction)
        return jax.device_get(evaluate(moved))

    def assert_near(actual, expected):
        scale = np.abs(expected).max()
        assert scale > 1e-6, "a derivative that vanishes shows nothing"
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)

    (*_, gradient), forward = at(0)
    slopes = jax.tree.map(lambda a, b: (a - b) / (2 * step), at(step)[0], at(-step)[0])
    along = jax.tree.leaves(jax.tree.map(np.vdot, gradient, direction))
    assert_near(sum(along), slopes[1])
    jax.tree.map(assert_near, forward, slopes[: len(forward)])

    def value_and_gradient(*others):
        value, _, gradient = evaluate(jax.tree.map(np.asarray, others))[0]
        return jax.device_get((value, gradient))

    return value_and_gradient

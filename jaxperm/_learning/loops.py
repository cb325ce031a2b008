"""Loops until convergence: their history, and their lack of a gradient."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxperm._base.linear import linear
from jaxperm._inputs.checks import is_traced
from jaxperm._learning.params import FitResult

State = TypeVar("State")


def converge(
    step: Callable[[State], tuple[State, Array, Array]],
    state: State,
    max_steps: int,
    dtype: DTypeLike,
) -> FitResult[State]:
    """Repeats `step`, which gives a new state, its objective, and whether to stop."""

    def going(result: FitResult[State]) -> Array:
        failed = jnp.isnan(result.history[jnp.maximum(result.num_steps - 1, 0)])
        return ~result.converged & ~failed & (result.num_steps < max_steps)

    def advance(result: FitResult[State]) -> FitResult[State]:
        state, objective, done = step(result.params)
        history = result.history.at[result.num_steps].set(objective)
        return FitResult(state, done, result.num_steps + 1, history)

    blank = FitResult(
        state, jnp.bool_(False), jnp.int32(0), jnp.zeros(max_steps, dtype)
    )
    result = lax.while_loop(going, advance, blank)
    taken = jnp.minimum(jnp.arange(max_steps, dtype=jnp.int32), result.num_steps - 1)
    return result._replace(history=result.history[taken])


def in_forward_mode_only(
    function: Callable[..., FitResult[State]], objective: str, *arguments: Any
) -> FitResult[State]:
    """`function(*arguments)`, with an error for `jax.grad` that says what to do."""
    if not is_traced(*jax.tree.leaves(arguments)):
        return function(*arguments)
    run = jax.custom_jvp(lambda *arguments: function(*arguments))

    def refuse(*_: Any) -> NoReturn:
        raise ValueError(
            "`fit` has no gradient, since it loops until it converges. Differentiate "
            f"`{objective}` at the fitted parameters, with `stop_gradient` on the "
            "arguments of `fit`."
        )

    @run.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        def forward(primals: Any, changes: list[Array]) -> list[Array]:
            return _reals(jax.jvp(function, primals, _with_reals(primals, changes))[1])

        result = run(*primals)
        changes = linear(
            forward, refuse, primals, _reals(tangents), like=_reals(result)
        )
        return result, _with_reals(result, changes)

    return run(*arguments)


def _is_real(leaf: Any) -> bool:
    return jnp.issubdtype(jax.typeof(leaf).dtype, jnp.floating)


def _reals(tree: Any) -> list[Array]:
    return [leaf for leaf in jax.tree.leaves(tree) if _is_real(leaf)]


def _with_reals(tree: Any, changes: list[Array]) -> Any:
    """A tangent of `tree`, with these changes in its real leaves."""
    real = iter(changes)
    return jax.tree.map(
        lambda leaf: (
            next(real)
            if _is_real(leaf)
            else np.zeros(np.shape(leaf), jax.dtypes.float0)
        ),
        tree,
    )

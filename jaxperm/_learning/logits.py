"""Newton's method for the logits of items, whose likelihood ignores a common shift.

The parameters are n logits, and then any coefficients. A `prior` is the precision of
a normal prior on each logit, in the units of the loss.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._inputs import checks
from jaxperm._learning.conjugate import conjugate_gradients
from jaxperm._learning.loops import converge
from jaxperm._learning.params import FitResult

# The most parameters whose covariance is formed.
MOST_IN_COVARIANCE = 4096

# A Newton step need not be exact: each one shrinks the error by about this much.
_STEP_TOLERANCE = 0.03
_PROBE_TOLERANCE = 1e-3
# The most that rounding may move the logits of a fit that is said to have converged.
_LARGEST_ERROR = 0.01
# A row with less than this share of the weight barely shows in the objective.
LIGHT_ROW = 1e-4
_MOST_NAMED = 8


class Quadratic(NamedTuple):
    """A loss at a point, its gradient, about its Hessian's diagonal, and Hessian."""

    loss: Array
    gradient: Array
    diagonal: Array
    curvature: Callable[[Array], Array]


class Likelihood(Protocol):
    """A mean negative log-likelihood, which is convex."""

    @property
    def n(self) -> int: ...

    def loss(self, params: Array) -> Array: ...

    def near(self, params: Array) -> Quadratic: ...

    def extent(self, step: Array) -> Array:
        """A bound on how far a step moves the log-odds of any choice."""

    def beaten(self, direction: Array, members: Array) -> Array:
        """How often each item loses to one of `members`; or wins, for direction -1."""


def maximize(
    data: Likelihood,
    size: int,
    prior: Array,
    lightest: Array,
    tol: Array,
    steps: int,
    *,
    probe: bool,
) -> FitResult[Array]:
    """The best `size` parameters. Its history has the objective before each step.

    `lightest` is the least weight of a row. Without `probe`, which is slow to compile,
    the caller must know that rounding cannot hide a light one.
    """
    # The logits of some items may hang on the lightest row alone, or the prior.
    lightest = jnp.where(prior > 0, lightest.clip(max=prior), lightest)
    tol *= jnp.minimum(lightest / LIGHT_ROW, 1)

    def step(params: Array) -> tuple[Array, Array, Array]:
        params, gain, objective = newton_step(data, params, prior)
        return params, objective, gain <= tol

    result = converge(step, jnp.zeros(size, tol.dtype), steps, tol.dtype)
    if not probe:
        return result
    converged = lax.cond(
        result.converged & (lightest < LIGHT_ROW),
        lambda: _is_resolved(data, result.params, prior),
        lambda: result.converged,
    )
    return result._replace(converged=converged)


def newton_step(
    data: Likelihood, params: Array, prior: Array
) -> tuple[Array, Array, Array]:
    """Better parameters, their gain beyond rounding, and the old objective.

    Conjugate gradients find the step, at one pass over the data each. Its length needs
    no comparison of nearly equal objectives: by the self-concordance of a softmax
    (Bach, 2010), a step of extent R descends if it is shortened by log(1 + R) / R.
    """
    eps = float(jnp.finfo(params.dtype).eps)
    system = System.of(data, params, prior, damping=eps)
    gradient, diagonal = system.gradient, system.diagonal
    # Where floats allow, steps grow more exact, or they would miss a weak link.
    size = jnp.sqrt((gradient**2 / diagonal).sum())
    tolerance = jnp.clip(size, 100 * eps**0.5, _STEP_TOLERANCE)
    # The rounding of large logits fills the gradient with noise, which hides the rest.
    step = system.solve(-gradient, tolerance / (1 + (params**2).mean() / 16))
    step = jnp.where(jnp.isfinite(step).all(), centred(step, data.n), 0)
    extent = jnp.maximum(data.extent(step), eps)
    safe, gain = jnp.log1p(extent) / extent, -(gradient * step).sum() / 2

    # Far from the optimum, a longer step is often better.
    def shorten(state: tuple[Array, Array]) -> tuple[Array, Array]:
        length = state[0] / 2
        reached = objective(data, params + length * step, prior)
        return length, reached < system.objective - length * gain / 2

    length, is_good = lax.while_loop(
        lambda state: ~state[1] & (state[0] > 4 * safe),
        shorten,
        (jnp.full_like(safe, 2), jnp.zeros_like(safe, bool)),
    )
    params += jnp.where(is_good, length, safe) * step
    rounding = (diagonal * (eps * (2 + jnp.abs(params))) ** 2).sum()
    return centred(params, data.n), jnp.abs(gain) - rounding, system.objective


def objective(data: Likelihood, params: Array, prior: Array) -> Array:
    return data.loss(params) + prior / 2 * (params[: data.n] ** 2).sum()


def centred(params: Array, n: int) -> Array:
    """With the mean of the logits taken off them, along the first axis."""
    return params - _of_logits(params[:n].mean(axis=0, keepdims=True), params, n)


def _of_logits(values: Array, like: Array, n: int) -> Array:
    """`values` for the logits, and 0 for the coefficients."""
    return jnp.where(lax.broadcasted_iota(jnp.int32, like.shape, 0) < n, values, 0)


class System(NamedTuple):
    """The objective at a point, and a solver of its Hessian to a given tolerance."""

    objective: Array
    gradient: Array
    diagonal: Array
    solve: Callable[[Array, Any], Array]

    @classmethod
    def of(
        cls, data: Likelihood, params: Array, prior: Array, *, damping: float
    ) -> "System":
        n, (loss, gradient, diagonal, curvature) = data.n, data.near(params)
        prior = _of_logits(prior, params, n)
        diagonal += prior + jnp.finfo(params.dtype).tiny ** 0.5
        own = _of_logits(diagonal, params, n)
        shares = own / own.sum()
        # Scaled, so that the solver's tolerance treats rare and common items alike.
        scale = lax.rsqrt(diagonal)

        def without_shift(slopes: Array) -> Array:
            """Adding a constant changes nothing, so rounding must not push that way."""
            return slopes - shares * slopes[:n].sum()

        def hessian(v: Array) -> Array:
            pinned = own * (shares * v).sum() + damping * diagonal * v
            return curvature(v) + prior * centred(v, n) + pinned

        def solve(slopes: Array, tolerance: Any) -> Array:
            return scale * conjugate_gradients(
                lambda v: scale * hessian(scale * v),
                scale * without_shift(slopes),
                tolerance,
            )

        value = loss + (prior * params**2).sum() / 2
        return cls(value, without_shift(gradient + prior * params), diagonal, solve)


def _is_resolved(data: Likelihood, params: Array, prior: Array) -> Array:
    """Whether rounding errors in the gradient leave the best logits where they are.

    They do not if only rows of tiny weight link two groups of items.
    """
    least = float(jnp.finfo(params.dtype).eps) / _LARGEST_ERROR
    system = System.of(data, params, prior, damping=least)
    # A step of inverse iteration, from an irregular start, finds the least curvature.
    waves = np.sin(np.arange(1, len(params) + 1) ** 1.5).astype(params.dtype)
    flattest = system.solve(system.diagonal * waves, _PROBE_TOLERANCE)
    return (system.diagonal * flattest * (waves - 2 * least * flattest)).sum() > 0


def with_prior(information: Array, prior: Array, n: int) -> Array:
    """Adds the information that the prior has on centred logits."""
    identity = jnp.eye(len(information), dtype=information.dtype)
    return information + prior * centred(_of_logits(identity, identity, n), n)


def centred_inverse(information: Array, n: int) -> Array:
    """The covariance of centred parameters, from information that ignores a shift."""
    own = _of_logits(information.diagonal(), information[0], n)
    factor = jnp.linalg.cholesky(information + jnp.outer(own, own / own.sum()))
    identity = jnp.eye(len(own), dtype=own.dtype)
    inverse = jax.scipy.linalg.cho_solve((factor, True), identity)
    inverse = centred(centred(inverse, n).T, n)
    return (inverse + inverse.T) / 2


def is_resolved_by(information: Array, inverse: Array) -> Array:
    """What the probe of `maximize` asks, if the inverse is at hand."""
    inflation = (information.diagonal() * inverse.diagonal()).max()
    return inflation * jnp.finfo(inverse.dtype).eps < _LARGEST_ERROR


def find_outsiders(data: Likelihood) -> Array:
    """`(2, n)`: the items that never beat the main group, and that never lose to it.

    The likelihood has a maximum only if there are none (Ford, 1957). Wins through a
    chain of other items count.
    """

    def grow(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        reached, _, is_first = state
        counts = jax.vmap(data.beaten)(jnp.array([-1, 1], jnp.int32), reached)
        # The first round, from all items, only finds one that both wins and loses.
        pivot = jnp.arange(data.n) == counts.min(axis=0).argmax()
        grown = jnp.where(is_first, pivot[None], reached | (counts > 0))
        return grown, (grown != reached).any() & ~grown.all(), jnp.bool_(False)

    # Typed as the counts are, for a user's `shard_map`.
    like = jax.eval_shape(data.beaten, jnp.int32(1), jnp.ones(data.n, bool))
    start = (
        jnp.ones_like(like, bool, (2, data.n)),
        jnp.ones_like(like, bool, ()),
        jnp.bool_(True),
    )
    return ~lax.while_loop(lambda state: state[1], grow, start)[0]


def refuse_outsiders(outsiders: Array, names: Sequence[Any] | None = None) -> None:
    weak, strong = checks.on_host(outsiders)
    faults = [
        f"the items {listed(np.flatnonzero(flags), names)} {fault}"
        for flags, fault in [
            (weak & strong, "are never compared with the rest"),
            (weak & ~strong, "never beat the rest"),
            (strong & ~weak, "never lose to the rest"),
        ]
        if flags.any()
    ]
    if faults:
        raise ValueError(
            f"The likelihood has no maximum, since {', and '.join(faults)}. Drop "
            "those items, or give a positive `prior`, such as 0.01."
        )


def listed(items: Any, names: Sequence[Any] | None = None) -> str:
    """The first few of some numbered items, for an error."""
    shown = [int(i) if names is None else names[i] for i in items[:_MOST_NAMED]]
    more = len(items) - len(shown)
    return f"{shown} and {more:,} more" if more else f"{shown}"

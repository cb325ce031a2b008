"""The checked options of a fit."""

import dataclasses
from typing import Literal, Self

import optax
from jax import Array
from jax.typing import DTypeLike

from jaxperm._base.pytrees import pytree
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._learning.losses import Loss

Schedule = Literal["fixed", "svd", "alternating", "joint"]

_MOST_STEPS = 2**30
_ROUNDS = 200
_STEPS, _PASSES, _HINGE_PASSES = 3000, 300, 1000


@pytree
@dataclasses.dataclass(frozen=True)
class Options:
    tol: Array
    key: Array | None
    schedule: Schedule = dataclasses.field(metadata={"static": True})
    loss: Loss = dataclasses.field(metadata={"static": True})
    optimizer: optax.GradientTransformation | None = dataclasses.field(
        metadata={"static": True}
    )
    batch_size: int | None = dataclasses.field(metadata={"static": True})
    max_steps: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        schedule: Schedule,
        loss: Loss,
        optimizer: optax.GradientTransformation | optax.MultiSteps | None,
        batch_size: int | None,
        key: Array | None,
        max_steps: int | None,
        tol: ArrayLike | None,
        dtype: DTypeLike,
    ) -> Self:
        """Checks the options, and fills in their defaults."""
        if isinstance(optimizer, optax.MultiSteps):
            optimizer = optax.GradientTransformationExtraArgs(
                optimizer.init, optimizer.update
            )
        if not isinstance(optimizer, optax.GradientTransformation | None):
            raise TypeError(
                "`optimizer` must be an Optax transformation, such as "
                f"`optax.adam(0.01)`, but is {optimizer!r}."
            )
        if (batch_size is None) != (key is None):
            raise ValueError("`batch_size` and `key` must be given together.")
        if batch_size is not None:
            checks.check_key(key)
            batch_size = checks.as_count(batch_size, "batch_size")
        if max_steps is None:
            passes = _HINGE_PASSES if loss == "hinge" else _PASSES
            max_steps = _STEPS if batch_size is None else passes
            max_steps = _ROUNDS if schedule == "alternating" else max_steps
        max_steps = as_max_steps(max_steps)
        if tol is None:
            tol = 1e-4 if loss == "hinge" else 1e-5
        return cls(
            checks.as_nonnegative_scalar(tol, "tol", dtype),
            key,
            schedule,
            loss,
            optimizer,
            batch_size,
            max_steps,
        )


def as_max_steps(value: int) -> int:
    steps = checks.as_count(value, "max_steps")
    advice = "The history has a place for each, so resume a fit or take fewer."
    limits.check(steps, _MOST_STEPS, "`max_steps` is", "steps", advice)
    return steps

"""What a fit returns."""

from typing import Generic, NamedTuple, TypeVar

from jax import Array

Params = TypeVar("Params")


class FitResult(NamedTuple, Generic[Params]):
    """The result of `suquan.fit` or `learned_kendall.fit`.

    Attributes:
      params: the model's `Params`; NaN for bad input under `jit`.
      converged: whether what is left to gain was shown to be within `tol`.
      num_steps: the steps, passes or rounds taken.
      history: the objective after each, `(max_steps,)`, with the last one repeated.
    """

    params: Params
    converged: Array
    num_steps: Array
    history: Array

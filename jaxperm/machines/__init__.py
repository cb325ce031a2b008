"""Kernel machines and pair classifiers that scikit-learn lacks.

Each function returns a small pytree, which `predict` turns into scores.
"""

from jax import Array

from jaxperm._inputs import ArrayLike
from jaxperm.machines import _kernel, _votes
from jaxperm.machines._kernel import kernel_fisher, kernel_ridge
from jaxperm.machines._votes import majority_vote, top_scoring_pairs

__all__ = [
    "kernel_fisher",
    "kernel_ridge",
    "majority_vote",
    "predict",
    "top_scoring_pairs",
]


def predict(
    model: _kernel.Expansion | _votes.Pairs | _votes.AllPairs, x: ArrayLike
) -> Array:
    """Real scores; for a classifier, positive ones mean class 1.

    A kernel machine gives x @ alpha + b. Pairs give their mean vote, in [-1, 1], at
    O(k) a sample after its sort; a pair that the sample ties abstains.

    Args:
      model: the result of a function of this module.
      x: for a kernel machine, the kernel of new samples with the m training ones,
        `(..., m)`. For pairs, the new samples themselves, `(..., n)`.

    Returns:
      Floats, `(...)`; NaN for a sample with NaN.

    Examples:
      >>> model = jaxperm.machines.top_scoring_pairs([[1, 2, 3], [3, 2, 1]], [1, 0])
      >>> print(jaxperm.machines.predict(model, [[0, 9, 5], [5, 0, 5], [9, 9, 1]]))
      [ 1.  0. -1.]
    """
    if isinstance(model, _kernel.Expansion):
        return _kernel.predict(model, x)
    if isinstance(model, _votes.Pairs | _votes.AllPairs):
        return _votes.predict(model, x)
    raise TypeError(
        f"`model` must come from `jaxperm.machines`, but is a {type(model).__name__}."
    )

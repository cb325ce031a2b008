"""One `predict` for every machine."""

from jax import Array

from jaxperm._inputs.checks import ArrayLike
from jaxperm.machines._kernel import KernelExpansion, expansion_scores
from jaxperm.machines._votes import AllPairs, TopPairs, mean_votes


def predict(model: KernelExpansion | TopPairs | AllPairs, x: ArrayLike) -> Array:
    """Real scores; for a classifier, positive ones mean class 1.

    A kernel machine gives x @ alpha + b, at O(m) a sample. Pairs give their mean vote,
    in [-1, 1], at O(k) a sample after its sort; a pair that the sample ties abstains.
    For the cost of all pairs, see `majority_vote`.

    Args:
      model: the result of a function of this module.
      x: for a kernel machine, the kernel of new samples with the m training ones,
        `(..., m)`. For pairs, the new samples themselves, `(..., n)`.

    Returns:
      Floats, `(...)`, or `(..., t)` for t targets; NaN for a sample with NaN.

    Examples:
      >>> model = jaxperm.machines.top_scoring_pairs([[1, 2, 3], [3, 2, 1]], [1, 0])
      >>> print(jaxperm.machines.predict(model, [[0, 9, 5], [5, 0, 5], [9, 9, 1]]))
      [ 1.  0. -1.]
    """
    if isinstance(model, KernelExpansion):
        return expansion_scores(model, x)
    if isinstance(model, TopPairs | AllPairs):
        return mean_votes(model, x)
    raise TypeError(
        f"`model` must come from `jaxperm.machines`, but is a {type(model).__name__}."
    )

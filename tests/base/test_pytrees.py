import jax
import numpy as np

from jaxperm import weights

U = np.ones(3)


def test_kinds_of_weights_have_different_structures():
    """If they were equal, a collision of hashes would let `jit` confuse them."""
    additive, multiplicative = weights.additive(U), weights.multiplicative(U)
    assert jax.tree.structure(additive) != jax.tree.structure(multiplicative)
    assert jax.tree.structure(additive) == jax.tree.structure(weights.additive(2 * U))
    assert jax.tree.structure(weights.top_k(1)) != jax.tree.structure(weights.top_k(2))


def test_leaves_are_named_by_their_fields():
    leaves = jax.tree.leaves_with_path(weights.low_rank(U[:, None], 2 * U[:, None]))
    named = {jax.tree_util.keystr(path): leaf.sum() for path, leaf in leaves}
    assert named == {".left": 3, ".right": 6}

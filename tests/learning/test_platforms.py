import jax
import numpy as np

import jaxperm
from jaxperm import learned_kendall, machines, quantiles, suquan


def test_everything_lowers_for_accelerators():
    def everything(x, y):
        target = quantiles.mean(x) + quantiles.median(x, sample_weight=y)
        learned = learned_kendall.fit(
            x, y, method="svd", loss="hinge", sample_weight=x[:, 1]
        ).params
        gram = learned_kendall.kernel(learned, x)
        return (
            jax.grad(lambda f: jaxperm.quantile_normalize(x, f).sum())(target),
            jax.grad(lambda v: jaxperm.isotonic_regression(v)[0])(y),
            suquan.fit(x, y, method="spav"),
            machines.kernel_fisher(gram, y),
            machines.top_scoring_pairs(x, y).pairs,
            machines.predict(machines.majority_vote(x, y), x),
        )

    leaves = jax.jit(lambda x, y: jax.tree.leaves(everything(x, y)))
    x = np.ones((6, 4), np.float32)
    module = jax.export.export(leaves, platforms=["cuda", "tpu"])(
        x, x[:, 0]
    ).mlir_module()
    assert "callback" not in module
    products = [line for line in module.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)

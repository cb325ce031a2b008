"""A sample of all that users may store, each with what it must go on giving.

At a release that changes what any of it holds, run
`python -m tests.base.stored > tests/base/pickles/VERSION.pickle`.
Never change or remove an earlier file.
"""

import io
import pickle
import sys

import jax
import numpy as np
from sklearn.base import BaseEstimator

import jaxperm
from jaxperm import crosses, learned_kendall, machines, sklearn, suquan, weights
from tests.test_api import PUBLIC

X = np.arange(200).reshape(40, 5) ** 3 % 47
Y = (X[:, 0] < X[:, 1]) ^ (X[:, 2] < 6)
TABLE = np.rec.fromarrays(
    [np.where(X[:, 0] < 24, "a", "b"), X[:, 1] / 2, X[:, 2].astype("datetime64[D]")],
    names=["text", "number", "date"],
)


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        plain = module.split(".")[0] in ("numpy", "datetime")
        plain |= (module, name) == ("pkgutil", "resolve_name")
        assert plain or f"{module}.{name}" in PUBLIC, f"{module}.{name}"
        found = super().find_class(module, name)
        if name == "resolve_name":
            return lambda path: self.find_class(*path.split(":"))
        return found


def load(data):
    """Opens a pickle that names only plain values and our public paths."""
    return PublicUnpickler(io.BytesIO(data)).load()


def round_trip(value):
    return load(pickle.dumps(value))


def fit_everything():
    """Named results, with NumPy arrays in place of JAX's."""
    gram, codes = np.float32(X @ X.T / 1000), X % 3
    crossed = (TABLE.text == "a") ^ (TABLE.number < 12)
    steps = []
    found = crosses.search(codes, Y, 2, objective="naive_bayes", callback=steps.append)
    results = {
        "suquan": suquan.fit(X, Y, method="joint", max_steps=9),
        "learned_kendall": learned_kendall.fit(X, Y, method="joint", max_steps=9),
        "ridge": machines.kernel_ridge(gram, Y, l2=1.0),
        "top_pairs": machines.top_scoring_pairs(X, Y, k=2),
        "all_pairs": machines.majority_vote(X, Y),
        "encoding": crosses.encode(TABLE, bins=3),
        "cross": crosses.fit_cross(codes, Y, [0, 1]),
        "search": found,
        "progress": steps[-1],
        "bounds": crosses.naive_bayes_auc([[1, 2]], [[2, 1]]),
        "greedy": crosses.greedy(lambda mask: mask.sum(), 3, 2),
        "correlation_test": jaxperm.stats.kendall_test(X[0], X[1]),
        "permutation_test": jaxperm.stats.mmd_test(gram, Y, key=jax.random.key(0)),
        "ordering": jaxperm.consensus.kemeny(X),
        "clusters": machines.kernel_kmeans(gram, 2, key=jax.random.key(0)),
        "mixture": jaxperm.distributions.fit_mixture(
            jaxperm.to_permutation(X), 2, family="mallows", key=jax.random.key(0)
        ),
        "plackett_luce": jaxperm.distributions.PlackettLuce(X[0] / 10),
        "kernel": jaxperm.kendall,
        "weights": [
            weights.top_k(3),
            weights.additive(X[0]),
            weights.multiplicative(X[0]),
            weights.low_rank(X[:2].T, X[2:4].T),
        ],
        "features": sklearn.CrossFeatures(bins=2).fit(TABLE, crossed),
        "features of IDs": sklearn.CrossFeatures(0, bins=2).fit(X[:, :1], X[:, 0] % 2),
        "RankKernel mallows": sklearn.RankKernel("mallows").fit(X),
        "RankKernel nystrom": sklearn.RankKernel(
            "mallows", lam=0.2, n_components=5, random_state=0
        ).fit(X),
        "SuquanClassifier descending": sklearn.SuquanClassifier(descending=True).fit(
            X, Y
        ),
        "mixture plackett_luce": jaxperm.distributions.fit_mixture(
            jaxperm.to_permutation(X),
            2,
            family="plackett_luce",
            key=jax.random.key(0),
            prior=0.1,
        ),
        "ratings": jaxperm.comparisons.fit(
            TABLE.text, np.where(TABLE.text == "a", "b", "c"), Y, covariates=X[:, 3:]
        ),
        "screen": jaxperm.stats.screen(X.T[[0, 1, 2, 0]]),
        "top_k": jaxperm.distributed.gram_top_k(jaxperm.kendall, X, k=2),
        "ridge targets": machines.kernel_ridge(gram, X[:, :2] / 47, l2=1.0),
        "local_search": jaxperm.local_search(lambda p: p @ X[0], np.arange(5)),
    }
    results["intervals"] = results["ratings"].rank_intervals()
    for name in ("suquan", "learned_kendall"):
        results[f"{name} descending"] = getattr(jaxperm, name).fit(
            X, Y, method="joint", max_steps=9, descending=True
        )
    for name in set(sklearn.__all__) - {"CrossFeatures"}:
        results[name] = getattr(sklearn, name)().fit(X, Y)
    return jax.tree.map(
        lambda leaf: np.asarray(leaf) if isinstance(leaf, jax.Array) else leaf, results
    )


def outputs(name, result):
    """Uses a result as its owner would."""
    if name == "features of IDs":
        return result.transform(X[:, :1]).toarray()
    name, _, variant = name.partition(" ")
    match name:
        case "suquan" | "learned_kendall":
            options = {"descending": True} if variant else {}
            return getattr(jaxperm, name).predict(result.params, X, **options)
        case "ridge":
            return machines.predict(result, X @ X.T / 1000)
        case "top_pairs" | "all_pairs":
            return machines.predict(result, X)
        case "encoding":
            return result.transform(TABLE)
        case "cross":
            return result.score(X % 3)
        case "mixture" | "plackett_luce":
            return getattr(result, "params", result).log_prob(jaxperm.to_permutation(X))
        case "ratings":
            chances = result.win_probability("a", "c", X[:, 3:])
            return np.hstack([chances, result.standard_errors])
        case "kernel":
            return result(X)
        case "weights":
            return [jaxperm.weighted_kendall(*X[:2], weights=w) for w in result]
        case "features":
            return result.transform(TABLE).toarray()
        case "QuantileNormalizer" | "RankKernel":
            return result.transform(X)
        case "SuquanRegressor":
            return result.predict(X)
    if isinstance(result, BaseEstimator):
        return result.decision_function(X)
    return np.hstack([*map(np.ravel, result)])


if __name__ == "__main__":
    stored = {n: (r, np.asarray(outputs(n, r))) for n, r in fit_everything().items()}
    pickle.dump(stored, sys.stdout.buffer, protocol=5)

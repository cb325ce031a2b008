"""Each job past a limit is refused, in a process that could not have held it."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="caps memory as Linux does"
)

# `blank` has any shape, and takes no memory.
REFUSALS = {
    "rank(blank(2**30 + 1))": "maximum is 1,073,741,824",
    "quantiles.gaussian(10**12)": "items; the maximum is",
    "weights.hyperbolic(10**12)": "items; the maximum is",
    "kendall(blank(2**27))": "134,217,728 items; the maximum is 134,217,727",
    "kendall(blank(2**27), smoothing=1)": "items; the maximum is",
    "partial_kendall(blank(2**27))": "items; the maximum is",
    "average_kendall(blank(2**27))": "items; the maximum is",
    "weighted_kendall(blank(2**27), weights=weights.top_k(3))": "items; the maximum is",
    "concordant_pairs(blank(2**17))": "Turn on x64",
    "rank(blank(2**25), smoothing=1)": "With `smoothing`",
    "spearman(blank(2**25), smoothing=1)": "With `smoothing`",
    "kendall(blank(2**21), smoothing=1)": "visits every pair",
    "kendall_loss(blank(2**25), blank(2**25), smoothing=1)": "With `smoothing`",
    "mallows(blank(200_000, 50), lam=1)": "gram_matvec",
    "kendall_embedding(blank(200_000))": "`concordant_pairs` gives",
    "permutation_matrix(blank(1000, 10_000))": "`position_kernel` gives",
    "weighted_kendall_embedding(blank(10**5), weights.top_k(3))": "`weighted_kendall`",
    "from_ordering(blank(10_000, 5, dtype=int), 10**6)": "some of the lists",
    "compose(Y.reshape(-1, 1, 2).repeat(9, 0), Y.reshape(-1, 2))": "some of the rows",
    "spearman(blank(2**27), missing='omit')": "items; the maximum is",
    "lists.rbo(blank(200_000, 5, dtype=int))": "gram_matvec",
    "lists.rbo([1], blank(2**20, 2**10, dtype=int))": "some of the lists",
    "lists.kendall_distance(np.arange(2**15 + 1))": "maximum is 32,768",
    "lists.partial_kendall([1], num_items=2**65)": "64 bits",
    "lists.weighted_kendall(np.arange(9000), weights=weights.top_k(3))": "8,192",
    "stats.kendall_test(blank(1001), method='exact')": "maximum is 1,000",
    "stats.kendall_test(blank(251), method='exact', missing='omit')": "maximum is 250",
    "stats.mmd_test(blank(10**5, 10**5), Y, key=jax.random.key(0))": "some of them",
    "stats.hsic_test(Y, Y, key=jax.random.key(0), num_permutations=10**9)": "keys",
    "consensus.preferences(blank(2, 10**5))": "`borda` never",
    "consensus.kemeny(blank(2, 20_000))": "maximum is 16,384",
    "consensus.kemeny(blank(2, 3000), exact=True)": "maximum is 2,048",
    "consensus.linear_ordering(blank(10**4, 10**4), num_starts=99)": "different keys",
    "distributions.fit_mallows(blank(2, 20_000))": "Plackett-Luce",
    "distributions.PlackettLuce([0, 1]).sample(jax.random.key(0), 2**32)": "fewer",
    "machines.kernel_kmeans(blank(10**5, 10**5), 2, key=None)": "ordinary k-means",
    "features.signs(blank(10**5, 1000))": "some of the rows",
    "features.signs(blank(10**5))": "`nystrom` never",
    "features.nystrom(kendall, [0, 1], landmarks=blank(10**5, 2))": "take fewer",
    "local_search(sum, np.arange(20_000))": "a part of the order",
    "diffusion(blank(10), beta=1)": "at most 9 items",
    "fourier.irrep(blank(10**5, 12, dtype=int), (9, 2, 1))": "`spectral_kernel` gives",
    "fourier.inverse_transform({(9,): blank(10**5, 1, 1)})": "some of the functions",
    "learned_kendall.init(blank(2, 3000), [0, 1])": "at most 2048 items",
    "suquan.fit(blank(2, 2), [0, 1], method='svd', max_steps=10**12)": "`max_steps` is",
    "machines.top_scoring_pairs(blank(2, 2**21), [0, 1])": "those that vary most",
    "machines.kernel_ridge(blank(10**5, 10**5), blank(10**5), l2=1)": "gram_matvec",
    "crosses.greedy(sum, 10**10, 2)": "shortlist",
    "crosses.search(WIDE, [0, 1], 2, objective='joint', start='pairs')": "10,000.",
    "crosses.exhaustive(WIDE, [0, 1], 2, objective='joint')": "100,000 sets",
    "CrossFeatures().fit(WIDE, [0, 1])": "maximum is 10,000",
    "CrossFeatures(folds=10**5).fit(Y[:, None], Y)": "fewer folds",
    "DENSE.fit_transform(np.arange(10**5)[:, None], Y)": "sparse_output",
    "TopScoringPairsClassifier().fit(blank(6000, 2), np.r_[:6000] // 3)": "classes",
    "plot.weight_matrix(weights.top_k(3), n=10**6)": "first positions",
}

PROGRAM = """
import json, resource, sys
import jax, numpy as np
from jaxperm import *
from jaxperm import plot
from jaxperm.sklearn import *

def blank(*shape, dtype=float):
    return np.broadcast_to(np.zeros((), dtype), shape)

Y, WIDE = np.arange(10**5) % 2, blank(2, 20_000, dtype=int)
DENSE = CrossFeatures(0, categorical=True, sparse_output=False)
kendall([0, 1])  # XLA's threads take their memory first.
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**29, -1))
outcomes = {}
for job in json.load(sys.stdin):
    try:
        outcomes[job] = f"accepted {type(eval(job))}"
    except Exception as error:
        outcomes[job] = f"{type(error).__name__}: {error}"
json.dump(outcomes, sys.stdout)
"""


@pytest.fixture(scope="module")
def outcomes():
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        input=json.dumps([*REFUSALS, "np.ones(2**27)"]),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=300,
    )
    return json.loads(done.stdout)


@pytest.mark.slow
def test_the_cap_holds(outcomes):
    assert "MemoryError" in outcomes["np.ones(2**27)"]


@pytest.mark.slow
@pytest.mark.parametrize(("job", "words"), REFUSALS.items())
def test_a_job_past_a_limit_is_refused(outcomes, job, words):
    assert outcomes[job].startswith("ValueError")
    assert words in outcomes[job]

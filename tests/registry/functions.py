"""A call of every public function that is no kernel."""

import jax
import numpy as np

import jaxperm
from jaxperm import distributions, learned_kendall, machines, suquan, weights
from tests.registry.calls import (
    BY_ITEM,
    BY_ROW,
    COLUMN,
    KERNEL,
    KEY,
    LABELS,
    MATRIX,
    MESH,
    ORDERS,
    OTHERS,
    PAIRED,
    ROWS,
    SCALAR,
    SQUARE,
    VALUES,
    WEIGHT,
    WIDTH,
    Argument,
    U,
    Y,
    add,
    flags,
    integer,
    real,
    several,
)

# They read files or the machine, or take no array and give none.
UNCALLED = {"cpu_backend", "datasets.fetch", "datasets.read_preflib"}
UNCALLED |= {"fourier.partitions"}

# One sample at a time.
add("rank", x=ORDERS)
add("rank", "where", x=ORDERS, where=flags(300, value=ROWS > 0), ties="dense")
for name in ("to_permutation", "kendall_embedding", "permutation_matrix"):
    add(name, x=ORDERS)
add("features.signs", x=ORDERS)
for name in ("rank", "permutation_matrix", "features.signs"):
    add(name, "smoothed", x=VALUES, smoothing=WIDTH)
add("weighted_kendall_embedding", x=ORDERS, weights=MATRIX)
add("weighted_kendall_embedding", "top k", x=real(9, 300), weights=weights.top_k(3))
PERMUTATIONS = integer(9, 300, value=ROWS)
add("inverse", p=PERMUTATIONS)
add("is_permutation", p=PERMUTATIONS)
add("compose", p=PERMUTATIONS, q=integer(300, value=ROWS[0]))
add("from_ordering", items=integer(9, 5, value=ROWS), n=7)
add("quantile_normalize", x=ORDERS, target=BY_ITEM)
add(
    "quantile_normalize",
    "smoothed",
    x=VALUES,
    target=BY_ITEM,
    smoothing=WIDTH,
    descending=True,
)
add("isotonic_regression", y=VALUES, sample_weight=BY_ITEM)
for name in ("mean", "median"):
    add(f"quantiles.{name}", x=VALUES, sample_weight=BY_ROW)
add("quantiles.median", "unweighted", x=real(200, 300))
for name in ("cauchy", "exponential", "gaussian", "uniform"):
    add(f"quantiles.{name}", n=300)
for name in ("hyperbolic", "logarithmic"):
    add(f"weights.{name}", n=300)
add("weights.top_k", k=3)
for name in ("additive", "multiplicative"):
    add(f"weights.{name}", u=real(300, value=COLUMN))
add(
    "weights.low_rank",
    left=real(300, 2, value=ROWS + 0),
    right=real(300, 2, value=ROWS),
)

ADDITIVE = BY_ITEM.but(make=weights.additive)
add("kendall_loss", targets=ORDERS, scores=PAIRED, smoothing=WIDTH, weights=ADDITIVE)
add("kendall_loss", "plain", scores=real(200, 300), targets=PAIRED, smoothing=WIDTH)

add("spearman_loss", targets=ORDERS, scores=PAIRED, smoothing=WIDTH)
for noise in ("logistic", "uniform"):
    lists = {"scores": real(2, 65_536), "targets": real(2, 65_536), "noise": noise}
    add("kendall_loss", f"sorted, {noise}", **lists, smoothing=WIDTH)

PAIR = {
    "x": real(9, 20, value=ROWS, kind="order"),
    "y": real(9, 20, value=OTHERS.value),
}
DENSE, COSTS = real(20, 20, value=np.outer(U, U)), real(20, value=U)
add("measures.shieh", **PAIR, weights=DENSE)
add("measures.vigna", **PAIR, weights=COSTS.but(make=weights.additive))
add("measures.kumar_vassilvitskii", **PAIR, weights=DENSE, costs=COSTS)
add(
    "measures.kumar_vassilvitskii",
    "top k",
    x=real(9, 20),
    y=real(9, 20),
    weights=weights.top_k(3),
    costs=COSTS,
)

# Tests.
add("stats.kendall_test", x=ORDERS, y=OTHERS)
add("stats.spearman_test", x=ORDERS, y=OTHERS)
add("stats.spearman_test", "omit", x=real(200, 300), missing="omit")
add("stats.screen", x=ORDERS, fdr=0.9, host=True)
GRAM = real(200, 200, value=ROWS @ ROWS.T + np.eye(8, dtype=int))
OTHER_GRAM = GRAM.but(value=np.outer(WEIGHT, WEIGHT))
add("stats.mmd_test", gram=GRAM, y=LABELS, key=KEY)
add("stats.hsic_test", gram_x=GRAM, gram_y=OTHER_GRAM, key=KEY)

# Consensus and distributions.
BALLOTS = {
    "x": real(5000, 20, value=ROWS, kind="order"),
    "sample_weight": real(5000, value=WEIGHT),
}
for name in ("preferences", "borda", "copeland", "kemeny"):
    add(f"consensus.{name}", **BALLOTS)
add("consensus.linear_ordering", p=real(12, 12, value=ROWS[:4]))
for name in ("fit_mallows", "fit_plackett_luce"):
    add(f"distributions.{name}", **BALLOTS, gradient=False)
MIXED = {"key": KEY, "num_components": 2, "gradient": False}
add("distributions.fit_mixture", **BALLOTS, **MIXED, family="mallows")
add(
    "distributions.fit_mixture",
    "plackett_luce",
    x=real(5000, 20),
    **MIXED,
    family="plackett_luce",
)
BLOCS = real(2, 300, value=np.stack([U, -U]), make=distributions.PlackettLuce)
for family, fields in {
    "Mallows": {"center": BY_ITEM.but(value=np.array([3.0, 1, 0, 2])), "lam": SCALAR},
    "PlackettLuce": {"logits": BY_ITEM},
    "Mixture": {"log_weights": real(2, value=U[:2]), "components": BLOCS},
}.items():
    add(f"distributions.{family}.log_prob", x=ORDERS, **fields)
    shapes = {name: field.but(value=None) for name, field in fields.items()}
    add(f"distributions.{family}.sample", **shapes, key=KEY, shape=100)
    for method in {
        "Mallows": ["log_normalizer", "mean_distance"],
        "Mixture": ["responsibilities"],
    }.get(family, []):
        data = {"x": ORDERS} if family == "Mixture" else {}
        add(f"distributions.{family}.{method}", **data, **fields)

add(
    "distributions.PlackettLuce.covariance",
    x=real(200, 20, value=ROWS, kind="order"),
    logits=COSTS,
    sample_weight=BY_ROW,
    prior=SCALAR,
)
add(
    "comparisons.fit",
    covariates=real(50_000, 2, value=ROWS[:, 1:3].copy()),
    outcome=real(50_000, value=WEIGHT / 4),
    first=integer(50_000, value=COLUMN),
    second=integer(50_000, value=(COLUMN + 1 + Y) % 4),
    prior=SCALAR,
    sample_weight=real(50_000, value=WEIGHT),
    num_items=4,
)
add(
    "comparisons.fit",
    "clustered",
    outcome=real(50_000),
    **dict.fromkeys(["first", "second", "clusters"], integer(50_000)),
    num_items=100,
    use=lambda r: (r, r.rank_intervals(), r.win_probability(0, 1)),
)

# Features, and Grams in parts.
RANDOM = {"lam": SCALAR, "key": KEY, "num_features": 99}
add("features.random_mallows", x=ORDERS, **RANDOM)
add("features.random_mallows", "smoothed", x=VALUES, **RANDOM, smoothing=WIDTH)
SAMPLES = real(30, 20, value=ROWS, kind="order", fixed=True)
add("features.nystrom", x=SAMPLES, kernel=KERNEL, landmarks=SAMPLES.but(value=ROWS[:3]))
add("distributed.gram", x=SAMPLES, kernel=KERNEL, mesh=MESH)
VECTOR = real(30, value=WEIGHT)
add("distributed.gram_matvec", x=SAMPLES, kernel=KERNEL, v=VECTOR)
add(
    "distributed.gram_matvec",
    "on a mesh",
    x=real(30, 20),
    kernel=KERNEL,
    v=VECTOR,
    mesh=MESH,
)
add("distributed.gram_top_k", x=SAMPLES, kernel=KERNEL, k=3)
add(
    "distributed.gram_top_k", "on a mesh", x=real(30, 20), kernel=KERNEL, k=3, mesh=MESH
)
OUT = Argument(0, None, make=lambda _: np.empty((8, 8)))
add("distributed.write_gram", x=SAMPLES, kernel=jaxperm.kendall, out=OUT, host=True)
add(
    "local_search",
    start=integer(200, value=ROWS[0]),
    objective=real(
        200,
        200,
        value=SQUARE * U[None],
        make=lambda a: lambda p: (jax.numpy.asarray(a)[p][:, p] * a).sum(),
    ),
)

# Fourier analysis.
add("fourier.irrep", p=integer(9, 4, value=ROWS), partition=(3, 1))
add("fourier.irrep", "long", p=integer(9, 20), partition=(18, 1, 1))
add("fourier.transform", values=real(120, value=ROWS[:6].ravel()))
add(
    "fourier.inverse_transform",
    blocks=real(3, 3, value=ROWS[:3, :3], make=lambda block: {(3, 1): block}),
)
add("fourier.spectrum", kernel=KERNEL.but(kind="scalar"), n=3)

# Learning.
TARGETS = {"y": BY_ROW.but(value=WEIGHT[::-1] ** 2), "loss": "squared"}
BIAS = real(value=np.array(0.0))
FIRST = several(suquan.Params, BY_ITEM.but(value=U[::-1].copy()), BY_ITEM, BIAS)
SECOND = several(learned_kendall.Params, MATRIX, MATRIX, BIAS)
for name, params, more in (
    ("suquan", FIRST, ({"target": BY_ITEM}, {"roughness_penalty": SCALAR})),
    ("learned_kendall", SECOND, ({}, {})),
):
    rows = {"x": ORDERS, **TARGETS, "sample_weight": BY_ROW}
    add(f"{name}.init", **rows, **more[0])
    add(f"{name}.objective", **rows, params=params, l2=SCALAR, **more[1])
    add(f"{name}.predict", x=ORDERS, params=params)
    add(f"{name}.predict", "smoothed", x=VALUES, params=params, smoothing=WIDTH)
    rows = {"x": ORDERS, "y": LABELS, "sample_weight": BY_ROW}
    add(f"{name}.fit", **rows, method="fixed", gradient=False)
add("suquan.init", "median", x=ORDERS, y=LABELS)
add("suquan.project", params=FIRST.but(kind="pytree"))
add("learned_kendall.project", params=SECOND.but(kind="pytree"), triangular=True)
FIT = {"x": ORDERS, "gradient": False}
add("suquan.fit", "svd", **FIT, y=LABELS, method="svd", descending=True)
add("suquan.fit", "spav", **FIT, **TARGETS, method="spav", max_steps=2)
add(
    "learned_kendall.fit",
    "on a mesh",
    x=real(200, 300),
    y=LABELS,
    key=KEY,
    mesh=MESH,
    method="svd",
    loss="hinge",
    batch_size=32,
    # Over more passes, the hinge's kinks turn rounding errors into other steps.
    max_steps=40,
    gradient=False,
)

MACHINE = {"l2": SCALAR, "sample_weight": BY_ROW}
add("machines.kernel_ridge", gram=GRAM, y=TARGETS["y"], **MACHINE)
add("machines.kernel_fisher", gram=GRAM, y=LABELS, **MACHINE)
add("machines.kernel_kmeans", gram=GRAM, k=2, key=KEY, sample_weight=BY_ROW)
add("machines.top_scoring_pairs", x=ORDERS, y=LABELS, k=2, sample_weight=BY_ROW)
add("machines.majority_vote", x=ORDERS, y=LABELS, sample_weight=BY_ROW)
add("machines.predict", x=GRAM, model=several(machines.KernelExpansion, BY_ROW, BIAS))
TRAINED = several(lambda *both: both, ORDERS, LABELS)
for label, train, old in (
    ("pairs", machines.top_scoring_pairs, TRAINED),
    ("all pairs", machines.majority_vote, TRAINED),
):
    model = old.but(make=lambda both, train=train: train(*both))
    add("machines.predict", label, x=ORDERS, model=model)

# Crosses.
MASSES = real(300, value=COLUMN), real(300, value=WEIGHT)
for name in ("commutator_tv", "max_auc"):
    add(f"crosses.{name}", p1=MASSES[0], p0=MASSES[1])
add("crosses.log_likelihood_ratio", p1=MASSES[0], p0=MASSES[1], prior=SCALAR)
add("crosses.mutual_information", counts1=MASSES[0], counts0=MASSES[1])
add(
    "crosses.naive_bayes_auc",
    p1=real(9, 40, value=ROWS[:2]),
    p0=real(9, 40, value=ROWS[2:4] * U[None]),
    mask=flags(9, value=np.array([True, True])),
    grid_size=64,
)
TABLE = {"codes": integer(5000, 9, value=ROWS), "y": integer(5000, value=Y)}
WEIGHTED = {"sample_weight": real(5000, value=WEIGHT)}
add(
    "crosses.roc_auc",
    scores=real(5000, value=COLUMN, kind="order"),
    y=TABLE["y"],
    **WEIGHTED,
)
add("crosses.class_conditionals", **TABLE, **WEIGHTED, prior=SCALAR, num_levels=7)
add(
    "crosses.cross_auc",
    **TABLE,
    **WEIGHTED,
    columns=flags(9, value=np.arange(4) == 0),
    prior=SCALAR,
    folds=2,
)
add(
    "crosses.greedy",
    set_function=real(
        4,
        value=U,
        kind="scalar",
        make=lambda w: lambda mask: jax.numpy.sum(w, where=mask),
    ),
    num_items=4,
    k=2,
)
HOST = {**TABLE, "host": True}
add("crosses.fit_cross", **HOST, columns=[0], use=lambda cross: cross.score(ROWS))
add("crosses.search", **HOST, k=2, objective="heldout", folds=2)
add("crosses.search", "naive Bayes", **HOST, k=2, objective="naive_bayes", grid_size=8)
add("crosses.exhaustive", **HOST, k=2, objective="joint")
add("crosses.select", **HOST, objective="joint", use=list)
add(
    "crosses.hardness_instance",
    edges=integer(value=ROWS[:, :2]),
    num_vertices=4,
    host=True,
)
add(
    "crosses.encode",
    table=Argument(ROWS, None, "table"),
    use=lambda e: e.codes,
    host=True,
)

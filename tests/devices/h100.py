"""Compiles every jittable function for an H100, on a machine that needs no GPU.

Run it with `make h100`, or as `python -m tests.devices.h100 [regex of cases]` with the
extra `h100`. Nothing is run or autotuned. A case fails if it does not compile, if its
temporary memory passes the budget, if a loop has too many trips, if counts leave the
int8 matrix units, or if the program calls code for a CPU.
"""

import functools
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

# The CUDA plugin then compiles without looking for a card, cuBLAS or cuDNN.
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import jax.numpy as jnp
from jax.experimental import topologies

import jaxperm
from jaxperm import learned_kendall, suquan, weights
from jaxperm.crosses._data.columns import Columns
from jaxperm.crosses._metrics.rows import LabelledRows
from jaxperm.crosses._search import counting
from tests.registry import calls
from tests.registry.calls import CALLS, KEY, SCALAR, add, flags, integer, real, several

# NVIDIA's figures for the card, in the fields of XLA's `GpuTargetConfigProto`.
CARD = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 85 * 10**9,
    "memory_bandwidth": 3352 * 10**9,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "cuda_compute_capability": "{ major: 9 }",
}
TARGET = f"""
    platform_name: "CUDA"
    runtime_version {{ major: 13 }}
    dnn_version_info {{ major: 9 }}
    gpu_device_info {{ {" ".join(f"{name}: {value}" for name, value in CARD.items())} }}
"""

MOST_TRIPS = 200
# Temporary memory may be this, and a few times that of the arguments and the results.
SPARE_BYTES, COPIES = 4 * 10**9, 4
CPU_CALLS = "jaxperm|callback|lapack|onednn|ynn"
# The cases whose counts must be int8 products.
COUNTED = "(kendall|mallows|concordant_pairs|partial_kendall) .*int8"


def add_large_calls():
    for m, n in [(10_000, 64), (10_000, 1000), (2000, 2048)]:
        add("kendall", f"{m}x{n} int8", x=real(m, n))
    for m, n in [(200, 12_600), (64, 40_000)]:
        add("kendall", f"{m}x{n}", x=real(m, n))
    add("kendall", "a pair of a million", x=real(10**6), y=real(10**6))
    for m, n in [(10_000, 64), (2000, 2048), (200, 12_600)]:
        x, size = real(m, n), f"{m}x{n}"
        add("mallows", size + " int8" * (m > n // 2), x=x, lam=SCALAR)
        add("weighted_kendall", size, x=x, weights=real(n, make=weights.multiplicative))
        add("weighted_kendall", f"{size} dense", x=x, weights=real(n, n))
    x, genes = real(2000, 2048), real(2000, 12_600)
    add("concordant_pairs", "large int8", x=x)
    add("partial_kendall", "large int8", x=x)
    add("partial_kendall", "large, interleaved", x=x, missing="interleave")
    add("kendall", "large, smoothed", x=x, smoothing=SCALAR)
    for noise in ("logistic", "uniform"):
        lists = {"scores": real(10**6), "targets": real(10**6), "smoothing": SCALAR}
        add("kendall_loss", f"a million, {noise}", **lists, noise=noise)
        add("spearman_loss", f"a million, {noise}", **lists, noise=noise)
    add("adjacency_kernel", "large", x=x)
    add("quantile_normalize", "large", x=genes, target=real(12_600))

    for name, m, n, method in [
        ("suquan", 50_000, 1024, "joint"),
        ("suquan", 2000, 12_600, "spav"),
        ("suquan", 2000, 12_600, "svd"),
        ("learned_kendall", 10_000, 64, "alternating"),
        ("learned_kendall", 10_000, 256, "alternating"),
    ]:
        rows = {"x": real(m, n), "y": integer(m)}
        add(f"{name}.fit", f"{m}x{n} {method}", **rows, method=method, gradient=False)
    add("distributions.fit_plackett_luce", "large", x=real(2000, 2000), gradient=False)
    params = several(learned_kendall.Params, *[real(1024, 1024)] * 2, SCALAR)
    add("learned_kendall.predict", "large", params=params, x=real(10_000, 1024))
    add("learned_kendall.kernel", "large", params=params, x=real(1000, 1024))
    params = several(suquan.Params, *[real(12_600)] * 2, SCALAR)
    add("suquan.predict", "large", params=params, x=genes)
    x, y = real(200, 12_600), integer(200)
    add("machines.top_scoring_pairs", "large", x=x, y=y, k=9)
    votes = several(lambda *both: both, x, y)
    votes = votes.but(make=lambda both: jaxperm.machines.majority_vote(*both))
    add("machines.predict", "large", x=x, model=votes)
    add("fourier.transform", "9!", values=real(362_880))
    add("fourier.irrep", "large", p=integer(100, 100), partition=(99, 1))
    rows = {"codes": integer(10**6, 20), "y": integer(10**6), "columns": flags(20)}
    add("crosses.cross_auc", "large", **rows, folds=5)
    for m, n in [(10**6, 20), (1000, 2000)]:
        add("consensus.preferences", f"{m}x{n}", x=real(m, n))
    model = {"center": real(2000), "lam": SCALAR, "key": KEY}
    add("distributions.Mallows.sample", "large", **model, shape=10_000)
    random = {"key": KEY, "lam": 1, "num_features": 4096}
    add("features.random_mallows", "large", x=real(200_000, 50), **random)


def programs():
    """By name, a function, the shapes of its arguments, and its number of cards."""
    add_large_calls()
    found = {
        key: (call.with_gradient, call.shapes, 4 if "mesh" in call.arguments else 1)
        for key, call in CALLS.items()
        if not call.is_host
    }

    # `search` is a host driver, and this is the program that it runs.
    def score(codes, cells, group):
        places = jnp.arange(len(codes), dtype=jnp.int32)
        columns = Columns((codes,), 0 * places, places)
        rows = LabelledRows(group, None, jnp.float32(2), 5, len(group))
        return counting._score(
            rows, columns, cells, 32, places, jnp.int32(64), 1024, False, None
        )

    shapes = [a.shape for a in (integer(64, 10**6), integer(10**6), integer(10**6))]
    return found | {"crosses.search a batch": (score, shapes, 1)}


@functools.cache
def cards(count):
    options = {"target_config": TARGET, "topology": f"1x1x{count}"}
    devices = topologies.get_topology_desc("h100", "cuda", **options).devices
    return jax.sharding.Mesh(devices, ("rows",))


def faults_of(text, temporary, held, counted):
    """What is wrong with a compiled program, given its bytes of memory."""
    if temporary > SPARE_BYTES + COPIES * held:
        yield f"it needs {temporary / 1e9:.1f} GB of temporary memory"
    if (most := longest_loop(text)) > MOST_TRIPS:
        yield f"a loop has {most} trips"
    if targets := re.findall(
        rf'custom_call_target="([^"]*(?:{CPU_CALLS})[^"]*)"', text
    ):
        yield f"it calls {targets[0]}"
    if counted and (types := set(product_types(text))) != {"s8"}:
        yield f"its products are of {sorted(types)}, not of int8"


def longest_loop(text):
    return max(
        map(int, re.findall(r'known_trip_count":\{"n":"(\d+)"', text)), default=0
    )


def product_types(text):
    """The type of the first operand of each matrix product."""
    types = dict(re.findall(r"^\s*(?:ROOT )?(%\S+) = (\w+)\[", text, re.MULTILINE))
    operands = re.findall(r" dot\((%[^,]+),", text)
    operands += re.findall(r' custom-call\((%[^,]+),.*target="__cublas', text)
    return [types.get(operand, "?") for operand in operands]


def check(name, function, shapes, count):
    """A line of the report, and the faults."""
    everywhere = jax.sharding.NamedSharding(cards(count), jax.P())
    try:
        lowered = jax.jit(function, in_shardings=everywhere).lower(*shapes)
        program = lowered.compile({"xla_gpu_autotune_level": 0})
    except Exception as error:
        return name, [f"it does not compile: {str(error)[:500]}"]
    text, memory = program.as_text(), program.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes
    temporary, counted = memory.temp_size_in_bytes, re.fullmatch(COUNTED, name)
    line = f"{name}: {temporary / 1e6:,.0f} MB, {longest_loop(text)} trips"
    return line, [*faults_of(text, temporary, held, counted)]


def check_by_name(name):
    return check(name, *PROGRAMS[name])


def check_the_checks():
    """Each kind of fault must be seen in a program that has it."""

    def chain(x):
        return jax.lax.fori_loop(0, 201, lambda _, x: jnp.sin(x @ x), x)

    def for_cpu(x):
        return jax.ffi.ffi_call("jaxperm_sort", x)(x)

    for words, function, x in [
        ("201 trips", chain, real(64, 64)),
        ("not of int8", lambda x: x @ x, real(512, 512)),
        ("temporary memory", lambda x: jnp.sort(x[:, None] * x)[0], real(40_000)),
        ("jaxperm_sort", for_cpu, real(4)),
    ]:
        _, faults = check("kendall int8", function, [x.shape], 1)
        if not any(words in fault for fault in faults):
            sys.exit(f"The check for '{words}' found only {faults}.")


calls.four_devices = partial(cards, 4)
PROGRAMS = programs()

if __name__ == "__main__":
    if jaxperm.cpu_backend() == "jax":
        sys.exit("Without the native library, no call to it could be noticed.")
    check_the_checks()
    pattern, failed = "".join(sys.argv[1:]), 0
    names = [name for name in PROGRAMS if re.search(pattern, name)]
    workers = min(len(os.sched_getaffinity(0)), 4)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for line, faults in pool.map(check_by_name, names):
            print(line, *(f"\n  FAILED: {fault}" for fault in faults), flush=True)
            failed += bool(faults)
    print(f"{len(names) - failed} passed, {failed} failed")
    sys.exit(failed > 0 or not names)

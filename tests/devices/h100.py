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
from tests.devices import table
from tests.devices.table import SCALAR, Case, case, integer, keywords, real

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


def add_large_cases():
    for m, n in [(10_000, 64), (10_000, 1000), (2000, 2048)]:
        case("kendall", real(m, n), label=f"{m}x{n} int8")
    for m, n in [(200, 12_600), (64, 40_000)]:
        case("kendall", real(m, n), label=f"{m}x{n}")
    case("kendall", real(10**6), real(10**6), label="a pair of a million")
    for m, n in [(10_000, 64), (2000, 2048), (200, 12_600)]:
        x, size = real(m, n), f"{m}x{n}"
        units = " int8" if m > n // 2 else ""
        case("mallows", x, SCALAR, call=keywords("lam"), label=size + units)
        weighted = partial(case, "weighted_kendall", x)
        weighted(real(n), call=table.weighted(weights.multiplicative), label=size)
        weighted(real(n, n), call=keywords("weights"), label=f"{size} dense")
    x = real(2000, 2048)
    case("concordant_pairs", x, label="large int8")
    case("partial_kendall", x, label="large int8")
    case("partial_kendall", x, missing="interleave", label="large, interleaved")
    case("kendall", x, SCALAR, call=keywords("smoothing"), label="large, smoothed")
    case("adjacency_kernel", x, label="large")
    case("quantile_normalize", real(2000, 12_600), real(12_600), label="large")

    def fit(name, m, n, **options):
        label = f"{m}x{n} {options.get('method', '')}"
        labels = [integer(m)] if "method" in options else []
        case(name, real(m, n), *labels, differentiable=False, label=label, **options)

    fit("suquan.fit", 50_000, 1024, method="joint")
    fit("suquan.fit", 2000, 12_600, method="spav")
    fit("suquan.fit", 2000, 12_600, method="svd")
    fit("learned_kendall.fit", 10_000, 64, method="alternating")
    fit("learned_kendall.fit", 10_000, 256, method="alternating")
    fit("distributions.fit_plackett_luce", 2000, 2000)
    params = learned_kendall.Params(real(1024, 1024), real(1024, 1024), SCALAR)
    case("learned_kendall.predict", params, real(10_000, 1024), label="large")
    case("learned_kendall.kernel", params, real(1000, 1024), label="large")
    params = suquan.Params(real(12_600), real(12_600), SCALAR)
    case("suquan.predict", params, real(2000, 12_600), label="large")
    genes = real(200, 12_600), integer(200)
    case("machines.top_scoring_pairs", *genes, k=9, label="large")
    case(
        "machines.predict",
        *genes,
        label="large",
        call=lambda f, x, y: f(jaxperm.machines.majority_vote(x, y), x),
    )
    case("fourier.transform", real(362_880), label="9!")
    case("fourier.irrep", integer(100, 100), partition=(99, 1), label="large")
    rows = integer(10**6, 20), integer(10**6), table.flags(20)
    case("crosses.cross_auc", *rows, folds=5, label="large")
    for m, n in [(10**6, 20), (1000, 2000)]:
        case("consensus.preferences", real(m, n), label=f"{m}x{n}")
    case(
        "distributions.Mallows",
        real(2000),
        SCALAR,
        call=lambda f, *fields: f(*fields).sample(jax.random.key(0), 10_000),
        label="large",
    )
    case(
        "features.random_mallows",
        real(200_000, 50),
        call=table.with_a_key,
        lam=1,
        num_features=4096,
        label="large",
    )

    # `search` is a host driver, and this is the program that it runs.
    def score(codes, cells, group):
        places = jnp.arange(len(codes), dtype=jnp.int32)
        columns = Columns((codes,), 0 * places, places)
        rows = LabelledRows(group, None, jnp.float32(2), 5, len(group))
        return counting._score(
            rows, columns, cells, 32, places, jnp.int32(64), 1024, False, None
        )

    arguments = integer(64, 10**6), integer(10**6), integer(10**6)
    table.CASES.append(Case("crosses.search", "a batch", score, arguments, False))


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
    if calls := re.findall(rf'custom_call_target="([^"]*(?:{CPU_CALLS})[^"]*)"', text):
        yield f"it calls {calls[0]}"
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


def check(case):
    """A line of the report, and the faults."""
    name = f"{case.name} {case.label}".strip()
    on_a_mesh = case.name.startswith("distributed.") or case.label == "on a mesh"
    function = (
        table.with_gradient(case.function) if case.differentiable else case.function
    )
    everywhere = jax.sharding.NamedSharding(cards(4 if on_a_mesh else 1), jax.P())
    try:
        lowered = jax.jit(function, in_shardings=everywhere).lower(*case.arguments)
        program = lowered.compile({"xla_gpu_autotune_level": 0})
    except Exception as error:
        return name, [f"it does not compile: {str(error)[:500]}"]
    text, memory = program.as_text(), program.memory_analysis()
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes
    temporary, counted = memory.temp_size_in_bytes, re.fullmatch(COUNTED, name)
    line = f"{name}: {temporary / 1e6:,.0f} MB, {longest_loop(text)} trips"
    return line, [*faults_of(text, temporary, held, counted)]


def check_number(number):
    return check(table.CASES[number])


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
        _, faults = check(Case("kendall", "int8", function, (x,), False))
        if not any(words in fault for fault in faults):
            sys.exit(f"The check for '{words}' found only {faults}.")


table.four_devices = partial(cards, 4)
add_large_cases()

if __name__ == "__main__":
    if jaxperm.cpu_backend() == "jax":
        sys.exit("Without the native library, no call to it could be noticed.")
    check_the_checks()
    pattern, failed = "".join(sys.argv[1:]), 0
    numbers = [
        k
        for k, c in enumerate(table.CASES)
        if re.search(pattern, f"{c.name} {c.label}")
    ]
    workers = min(len(os.sched_getaffinity(0)), 4)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for line, faults in pool.map(check_number, numbers):
            print(line, *(f"\n  FAILED: {fault}" for fault in faults), flush=True)
            failed += bool(faults)
    print(f"{len(numbers) - failed} passed, {failed} failed")
    sys.exit(failed > 0 or not numbers)

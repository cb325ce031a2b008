"""Timing and memory for the benchmarks."""

import argparse
import ast
import importlib.metadata
import multiprocessing
import os
import platform
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
import numpy.typing as npt

import jaxperm

rng = np.random.default_rng(0)


def scores(*shape: int) -> npt.NDArray:
    return rng.standard_normal(shape, np.float32)


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = jax.block_until_ready(job())
    return time.perf_counter() - start, result


def warm(job: Callable[[], Any], repeats: int = 7) -> tuple[float, Any]:
    """The median seconds of the calls after the first, and the result."""
    return take_turns(job, repeats=repeats)[0], job()


def take_turns(*jobs: Callable[[], Any], repeats: int = 7) -> list[float]:
    """Each job's median warm seconds. Taking turns spreads the noise evenly."""
    rounds = [[timed(job)[0] for job in jobs] for _ in range(repeats + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def in_fresh_process(job: Callable[..., Any], *arguments: Any) -> Any:
    """Runs `job` with no compiled code and no earlier peak of memory."""
    # A spawned process would inherit this one's peak; the fork server's is small.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([])
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        return pool.submit(job, *arguments).result()


def in_another_process(
    job: Callable[..., Any], *arguments: Any, **variables: str
) -> Any:
    """Runs a `job` of the running script with these environment variables."""
    module = Path(sys.modules[job.__module__].__file__)
    program = (
        f"import sys; sys.path.append({str(module.parent)!r}); import {module.stem}; "
        f"print({module.stem}.{job.__name__}(*{arguments!r}))"
    )
    command, environment = [sys.executable, "-P", "-c", program], os.environ | variables
    return ast.literal_eval(
        subprocess.check_output(command, env=environment, text=True)
    )


def table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def label(*shape: int) -> str:
    return " × ".join(f"{size:,}" for size in shape)


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if seconds * scale >= 1:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def ratio(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}"


def run_sections(description: str, **sections: Callable[[], None]) -> None:
    """Describes the machine, and runs every section or the one asked for."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=sections)
    only = parser.parse_args().only
    versions = (
        f"{p} {importlib.metadata.version(p)}" for p in ("jax", "pandas", "scipy")
    )
    print(
        f"{jax.devices()[0].device_kind}, {os.cpu_count()} cores,",
        f"{platform.machine()}, back end {jaxperm.cpu_backend()};",
        f"Python {platform.python_version()},",
        ", ".join(versions),
    )
    seeded = rng.bit_generator.state
    for name, section in sections.items():
        if only in (None, name):
            # A section draws the same data alone as after the others.
            rng.bit_generator.state = seeded
            section()

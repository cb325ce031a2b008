"""Native code among threads and processes, and short of memory."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxperm
from tests import paths
from tests.reference import orders as reference

pytestmark = pytest.mark.usefixtures("native")


@pytest.fixture(scope="module")
def jobs():
    """Samples long enough for each call to use XLA's threads, and their counts."""
    x = np.random.default_rng(0).integers(0, 90, (8, 6, 20_000), np.int32)
    return x, [reference.gram(reference.counts_by_table, part)[..., 1] for part in x]


def test_calls_from_many_threads(jobs):
    x, expected = jobs
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(jaxperm.discordant_pairs, [*x] * 5))
    assert_array_equal(results, expected * 5)


@pytest.mark.slow
def test_calls_from_joblib_workers(jobs):
    x, expected = jobs
    with joblib.Parallel(2) as parallel:
        results = parallel(map(joblib.delayed(jaxperm.discordant_pairs), x))
        (name,) = parallel([joblib.delayed(jaxperm.cpu_backend)()])
    assert_array_equal(results, expected)
    assert name == (os.getenv("JAXPERM_CPU") or paths.NATIVE[0])


SHORT_OF_MEMORY = """
import resource, jax, numpy as np, jaxperm

x = jax.device_put(np.random.default_rng(0).random((2, 2**24), np.float32))
kendall = jax.jit(jaxperm.kendall).lower(x).compile()
jaxperm.kendall(x[:, :100_000]).block_until_ready()  # Starts the threads.
before = resource.getrlimit(resource.RLIMIT_AS)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**25, before[1]))
try:
    kendall(x).block_until_ready()
except jax.errors.JaxRuntimeError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_AS, before)
print(kendall(x)[0, 0])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
def test_a_failed_allocation_is_an_error_and_the_process_goes_on(monkeypatch):
    monkeypatch.delenv("JAXPERM_CPU", raising=False)
    printed = subprocess.check_output(
        [sys.executable, "-c", SHORT_OF_MEMORY], text=True
    )
    assert "jaxperm is out of memory" in printed
    assert printed.endswith("1.0\n")

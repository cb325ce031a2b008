import gc
import re
import runpy
import sys
from pathlib import Path

import hypothesis
import jax
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from jaxperm._pairs import choose, count, dominance_jax
from tests import backends

EXAMPLES = Path(__file__).parents[1] / "examples"

hypothesis.settings.register_profile(
    "quick",
    max_examples=15,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[
        hypothesis.HealthCheck.function_scoped_fixture,
        hypothesis.HealthCheck.too_slow,
    ],
)
hypothesis.settings.load_profile("quick")

# Tracing makes objects by the million, and JAX's caches keep most of them alive.
gc.set_threshold(100_000)


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    """The references make many small products, and idle threads spin between them."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True)
def _strict_promotion():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    with jax.enable_x64(request.param):
        yield request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module", params=backends.EVERY)
def backend(request):
    """Each instruction set of this machine in turn, and then pure JAX."""
    with backends.use(request.param) as name:
        yield name


@pytest.fixture
def native():
    if not backends.NATIVE:
        pytest.skip("the native library is not built")
    with backends.use(backends.NATIVE[0]):
        yield


@pytest.fixture
def pure_jax():
    with backends.use("jax"):
        yield


@pytest.fixture(params=count.ALGORITHMS)
def algorithm(request, monkeypatch, pure_jax):
    """Forces each pure counting algorithm in turn, whatever the shape and platform."""
    asked = []

    def forced(*shape, cpu):
        asked.append(shape)
        return request.param

    monkeypatch.setattr(choose, "fastest", forced)
    jax.clear_caches()
    yield request.param
    jax.clear_caches()
    assert asked, "the test ran without choosing an algorithm"


@pytest.fixture(params=["native", "products", "blocks", "halving"])
def weighted_algorithm(request, monkeypatch):
    """Forces each algorithm for structured weights in turn."""
    request.getfixturevalue("native" if request.param == "native" else "pure_jax")
    products = request.param == "products"
    monkeypatch.setattr(choose, "prefers_products", lambda *_, **__: products)
    monkeypatch.setattr(choose, "native_beats_products", lambda *_, **__: True)
    if request.param == "halving":
        monkeypatch.setattr(dominance_jax, "MOST_ITEMS_FOR_BLOCKS", 0)
    jax.clear_caches()
    yield request.param
    jax.clear_caches()


@pytest.fixture
def quick_compiles():
    """Spares XLA's costlier passes, for tests whose time goes on compiling."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def full_compiles(quick_compiles):
    """Undoes a file's `quick_compiles`: at large, odd sizes XLA is under test too."""
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def data():
    """The folder of real data sets, which are not ours to distribute."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no ../shared/data")
    return folder


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs an example, and returns the numbers on each line by its first word."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        lines = filter(None, map(str.strip, capsys.readouterr().out.splitlines()))
        number = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
        return {
            line.split()[0]: [*map(float, re.findall(number, line))] for line in lines
        }

    return run

import contextlib
import gc
import os
import re
import runpy
import sys
from pathlib import Path

import hypothesis
import jax
import jax.extend
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh
from matplotlib import pyplot
from threadpoolctl import threadpool_limits

import jaxperm
from tests import paths
from tests.paths import BACKENDS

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


@pytest.fixture(autouse=True, scope="module")
def _room_for_programs():
    """Each program maps pages of memory, and Linux allows a process 65,530 maps."""
    if len(jax.extend.backend.get_backend().live_executables()) > 500:
        jax.clear_caches()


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


@pytest.fixture
def force():
    """Forces choices until the test ends, and fails it if one was never made."""
    with contextlib.ExitStack() as stack:
        forced, made = set(), []

        def force(**wanted):
            forced.update(wanted.keys() - {"backend"})
            made.append(stack.enter_context(paths.force(**wanted)))

        yield force
        assert not forced.difference(*made), "the test did not reach these choices"


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request):
    """Each instruction set of this machine in turn, and then pure JAX."""
    with paths.force(backend=request.param):
        yield request.param


@pytest.fixture(scope="module", params=sorted({BACKENDS[0], "jax"}))
def native_or_pure(request):
    """The best and pure JAX, for code that is the same on every instruction set."""
    with paths.force(backend=request.param):
        yield request.param


@pytest.fixture
def native():
    if jaxperm.cpu_backend() == "jax" or not paths.ON_CPU:
        pytest.skip("the native library is not in use")


@pytest.fixture(params=["native", "products", "buckets", "halving"])
def weighted_algorithm(request, force):
    """Forces each algorithm for structured weights in turn."""
    if request.param == "native":
        request.getfixturevalue("native")
    force(dominance=request.param)
    return request.param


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
    if not os.environ.get("JAXPERM_DATA"):
        pytest.skip("JAXPERM_DATA is not set")
    return Path(os.environ["JAXPERM_DATA"])


@pytest.fixture
def run(monkeypatch, capsys):
    """Runs an example, and returns the numbers on each line by its first word."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        monkeypatch.setattr(
            pyplot, "show", lambda: pyplot.gcf().draw_without_rendering()
        )
        with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        pyplot.close("all")
        lines = filter(None, map(str.strip, capsys.readouterr().out.splitlines()))
        number = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
        return {
            line.split()[0]: [*map(float, re.findall(number, line))] for line in lines
        }

    return run


@pytest.fixture
def four_devices():
    if jax.device_count() < 4:
        pytest.skip("there are fewer than four devices")
    return jax.devices()[:4]


@pytest.fixture
def mesh(four_devices):
    return Mesh(np.array(four_devices), ("rows",))


@pytest.fixture
def explicit_mesh(four_devices):
    return jax.make_mesh((2, 2), ("hosts", "cards"), (AxisType.Explicit,) * 2)


@pytest.fixture
def compilations():
    """A list that gains an entry whenever XLA compiles."""
    events = []

    def listen(event, seconds, **_):
        if "backend_compile" in event:
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)

"""What the tests and the examples in docstrings share."""

import atexit
import importlib.util
import os
import shutil
import tempfile

import jax
import pytest

import jaxperm

# For the tests of sharding. Other code runs on the first device alone.
jax.config.update("jax_num_cpu_devices", 4)

# One run's workers share compiled code, which also outlives `jax.clear_caches`.
if "JAXPERM_TEST_CACHE" not in os.environ:
    os.environ["JAXPERM_TEST_CACHE"] = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, os.environ["JAXPERM_TEST_CACHE"])
jax.config.update("jax_compilation_cache_dir", os.environ["JAXPERM_TEST_CACHE"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

# Nearly halves the time that JAX 0.10 takes to compile. Later versions lack the flag.
if jax.__version_info__ < (0, 11):
    flags = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = f"{flags} --xla_cpu_use_fusion_emitters=false"


@pytest.fixture(autouse=True, scope="session")
def _example_names(doctest_namespace):
    doctest_namespace.update(jaxperm=jaxperm, jax=jax, jnp=jax.numpy)


@pytest.fixture(autouse=True)
def _quick_examples(request):
    """An example compiles programs that it runs once, on a few numbers."""
    is_example = isinstance(request.node, pytest.DoctestItem)
    jax.config.update("jax_disable_most_optimizations", is_example)


def pytest_runtest_setup(item):
    # In a fixture, a skip would need a line number, which some docstrings lack.
    is_example = isinstance(item, pytest.DoctestItem)
    needs_four = is_example and "make_mesh" in item.dtest.docstring
    if needs_four and jax.device_count() < 4:
        pytest.skip("there are fewer than four devices")


def pytest_addoption(parser):
    text = "skip the tests that need a package which the GPU machines may lack"
    parser.addoption("--skip-absent-extras", action="store_true", help=text)


def _skipped_if_absent(report, config):
    extras = ["polars", "pooch", "preflibtools", "rdata", "tinygp"]
    if report.failed and config.getoption("--skip-absent-extras"):
        for name in extras:
            is_cause = f"No module named '{name}'" in str(report.longrepr)
            if is_cause and not importlib.util.find_spec(name):
                report.outcome = "skipped"
                report.longrepr = report.fspath, 0, f"{name} is not installed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _skipped_if_absent((yield), collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _skipped_if_absent((yield), item.config)

"""What the tests and the examples in docstrings share."""

import os

import jax
import pytest

import jaxperm

# For the tests of sharding. Other code runs on the first device alone.
jax.config.update("jax_num_cpu_devices", 4)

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

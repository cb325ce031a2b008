"""What the tests and the examples in docstrings share."""

import jax
import pytest

import jaxperm

# For the tests of sharding. Other code runs on the first device alone.
jax.config.update("jax_num_cpu_devices", 4)


@pytest.fixture(autouse=True, scope="session")
def _example_names(doctest_namespace):
    doctest_namespace.update(jaxperm=jaxperm, jax=jax, jnp=jax.numpy)

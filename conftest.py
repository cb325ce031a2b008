"""Lets docstring examples use `jaxperm`, `jax` and `jnp` without importing them."""

import jax
import pytest

import jaxperm


@pytest.fixture(autouse=True, scope="session")
def _example_names(doctest_namespace):
    doctest_namespace.update(jaxperm=jaxperm, jax=jax, jnp=jax.numpy)

"""Every jittable function and its gradient, lowered for GPUs and TPUs."""

import re

import jax
import jax.numpy as jnp
import pytest

import jaxperm
from tests.registry import LARGE

pytestmark = pytest.mark.sweep


def real(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def lowered(function, *arguments):
    """Refuses callbacks and custom calls, as `jax.export` does by default."""
    with jax.enable_x64(False):
        export = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])
        return export(*arguments).mlir_module()


def inexact_products(module):
    """Those that a GPU would do in TF32, a TPU in bfloat16, or either would wrap."""
    products = re.findall(r"stablehlo\.(?:dot_general|dot|convolution)\b.*", module)
    exact = r"HIGHEST.*HIGHEST.*-> tensor<(\d+x)*f32>|i8>\) -> tensor<(\d+x)*i32>"
    return [line for line in products if not re.search(exact, line)]


@pytest.mark.parametrize("call", LARGE.values(), ids=LARGE)
def test_lowers_with_exact_products(call):
    module = lowered(call.with_gradient, *call.shapes)
    assert not re.search(r"custom_call @\w*callback|[<x]f64>", module)
    assert not inexact_products(module)


def test_the_checks_can_fail():
    assert inexact_products(lowered(jnp.inner, real(3), real(3)))
    signs = jax.ShapeDtypeStruct((3,), jnp.int8)
    assert inexact_products(lowered(jnp.inner, signs, signs))
    with pytest.raises((NotImplementedError, ValueError), match="callback"):
        lowered(lambda x: jax.pure_callback(abs, x, x), real(3))


def test_a_large_gram_fills_the_matrix_units():
    module = lowered(jaxperm.kendall, real(10_000, 1000))
    assert not inexact_products(module)
    operand = r"tensor<1x(\d+)x(\d+)xi8>"
    products = re.findall(rf"dot_general.*\({operand}, {operand}\)", module)
    assert len(products) == module.count("stablehlo.dot_general") > 0
    for rows, slots, columns, _ in (map(int, sizes) for sizes in products):
        assert min(rows, columns) >= 1024
        assert slots >= 16_384
        assert rows % 16 == columns % 16 == slots % 128 == 0


@pytest.mark.parametrize("call", LARGE.values(), ids=LARGE)
def test_a_tpu_is_never_asked_for_the_bits_of_a_float64(call):
    def wide(leaf):
        return leaf.update(dtype=float) if leaf.dtype == jnp.float32 else leaf

    with jax.enable_x64():
        export = jax.export.export(jax.jit(call.traced), platforms=["tpu"])
        module = export(*jax.tree.map(wide, call.shapes)).mlir_module()
    # JAX's own random floats are made from bits, so only the other way is checked.
    assert not re.search(r"bitcast_convert.*f64>\) ->", module)

"""The four ways in: samples, a pair of them, labelled rows, and a Gram.

A public function hands its data to one of these, which converts it, compares its labels
and checks its size.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxperm._inputs import alignment, checks, grams, limits
from jaxperm._inputs.checks import AnyArray, ArrayLike
from jaxperm._inputs.sample_weights import SampleWeights
from jaxperm._inputs.sparse import SparseRows, is_sparse
from jaxperm._inputs.tables import Table

_SHAPES = {1: "(n,)", 2: "(m, n) with m ≥ 1"}
FURTHER_AXES = "For further axes, use `jax.vmap`, or a kernel's `paired=True`."


def samples(
    value: ArrayLike,
    name: str,
    *,
    by_order: bool = True,
    ndim: tuple[int, ...] | None = None,
    alongside: dict[str, Any] | None = None,
) -> AnyArray:
    """A real array whose last axis holds the items.

    Args:
      value: the user's argument.
      name: its name.
      by_order: as for `checks.as_array`.
      ndim: the numbers of axes that it may have; by default, any.
      alongside: other arguments that broadcast against it, by name.
    """
    array = checks.as_array(value, name, by_order=by_order)
    _check_samples(array, name, ndim)
    if alongside:
        alignment.check_cells(**{name: value} | alongside)
    return array


def _check_samples(
    array: AnyArray | SparseRows,
    name: str,
    ndim: tuple[int, ...] | None,
    further: str = "Use `jax.vmap` for further axes.",
) -> None:
    if array.ndim == 0 or array.shape[-1] == 0:
        raise ValueError(
            f"`{name}` needs a last axis with at least one item, "
            f"but has shape {array.shape}."
        )
    if ndim and (array.ndim not in ndim or (ndim == (2,) and not len(array))):
        advice = f" {further}" * (array.ndim > max(ndim))
        raise ValueError(
            f"`{name}` must have shape {' or '.join(_SHAPES[k] for k in ndim)}, but "
            f"has {array.ndim} axes: {array.shape}.{advice}"
        )
    if array.ndim > 1 and array.shape[-1] == 1 < array.shape[-2]:
        raise ValueError(
            f"`{name}` has shape {array.shape}, so each of its samples has one item, "
            f"and no order. Items lie on the last axis: for a column, pass "
            f"`{name}[..., 0]`."
        )
    limits.check_items(array.shape[-1], name)


def pair(
    x: ArrayLike,
    y: ArrayLike | None,
    *,
    names: tuple[str, str] = ("x", "y"),
    ndim: tuple[int, ...] = (1, 2),
    paired: bool = False,
    sparse: bool = False,
) -> tuple[Any, Any]:
    """The two arguments of a kernel. `y` comes back as `None` if it is `x`.

    If `paired`, they may have any leading axes that broadcast. With `sparse`, a sparse
    matrix comes back as `SparseRows`.
    """
    checks.check_flag(paired, "paired")

    def read(value: Any, name: str) -> AnyArray | SparseRows:
        array: AnyArray | SparseRows
        if not (sparse and is_sparse(value)):
            array = checks.as_array(value, name, by_order=True)
        elif value.ndim == 2:
            array = SparseRows(value, name)
        else:
            _check_samples(value, name, ndim)
            array = checks.as_array(value.toarray(), name)
        _check_samples(array, name, None if paired else ndim, FURTHER_AXES)
        return array

    left = read(x, names[0])
    # scikit-learn asks for a training Gram as k(x, x).
    if y is None or y is x:
        return left, None
    both: dict[str, Any] = {names[0]: left, names[1]: read(y, names[1])}
    checks.check_same_items(**both)
    if paired:
        checks.result_shape(paired, **both)
    (alignment.check_cells if paired else alignment.check_items)(
        **{names[0]: x, names[1]: y}
    )
    return left, both[names[1]]


class TrainingData(NamedTuple):
    """Data with m rows, and for each row a weight and perhaps a target.

    `labels.as_labels` and `labels.as_classes` read the targets.
    """

    x: Any
    y: Any
    weights: SampleWeights


def matrix(value: ArrayLike, name: str, *, by_order: bool = True) -> AnyArray:
    return samples(value, name, by_order=by_order, ndim=(2,))


def labelled_rows(
    x: Any,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    name: str = "x",
    read: Callable[[Any, str], Any] = matrix,
    per_row: dict[str, Any] | None = None,
) -> TrainingData:
    """Rows that `read` converts. `per_row` has any other arguments that go by row."""
    data = read(x, name)
    alignment.check_rows(**{name: x}, y=y, sample_weight=sample_weight, **per_row or {})
    count = data.rows if isinstance(data, Table) else len(data)
    return TrainingData(data, y, SampleWeights.of(sample_weight, (count,)))


def gram(
    value: ArrayLike,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    name: str = "gram",
    advice: str,
    per_row: dict[str, Any] | None = None,
) -> tuple[TrainingData, Array]:
    """A kernel of m samples with themselves, and whether a traced one is no kernel.

    Rows of no weight may hold anything. `advice` is for a Gram that is too large.
    """

    def read(value: ArrayLike, name: str) -> AnyArray:
        array = square(value, name)
        limits.check(len(array), grams.MOST_ROWS, f"`{name}` has", "rows", advice)
        return array

    rows = labelled_rows(value, y, sample_weight, name=name, read=read, per_row=per_row)
    return rows, grams.check(rows.x, rows.weights.scaled(jnp.float32)[0], name)


def square(value: ArrayLike, name: str, **per_row: Any) -> AnyArray:
    """A matrix whose rows and columns stand for the same things."""
    array = checks.as_array(value, name)
    if array.ndim != 2 or not 0 < len(array) == array.shape[1]:
        raise ValueError(
            f"`{name}` must be square, with a row and a column for each of the same "
            f"things, but has shape {array.shape}."
        )
    alignment.check_square(value, name)
    alignment.check_rows(**{name: value}, **per_row)
    return array

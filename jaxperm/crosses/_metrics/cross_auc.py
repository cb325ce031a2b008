"""The AUC of one given cross, as a function that can be traced."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxperm._base.xla import vary_with
from jaxperm._inputs import checks
from jaxperm._inputs.checks import ArrayLike
from jaxperm._inputs.codes import number_cells, without_gaps
from jaxperm._inputs.labels import as_classes
from jaxperm.crosses._data.arguments import as_columns, as_rows
from jaxperm.crosses._metrics.cells import number_pairs, table_size
from jaxperm.crosses._metrics.rows import LabelledRows


def cross_auc(
    codes: ArrayLike,
    y: ArrayLike,
    columns: ArrayLike,
    *,
    folds: ArrayLike | None = None,
    key: Array | None = None,
    prior: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Array:
    """The AUC of the column that crosses `columns`: on the sample, or held out.

    Each cell is scored by its `log_likelihood_ratio`. With no `folds` this is auc* of
    the sample, which a column of IDs takes to 1. With `folds`, each fold is scored
    from the counts of the others, and the result is the mean of their AUCs.

    Only the cells that occur are held, so memory is O(m) whatever the product of the
    levels. Time is at most one sort of the rows for each column.

    Args:
      codes: integers that are not negative, `(m, d)`.
      y: two numbers or booleans, `(m,)`. The larger is the positive class.
      columns: column numbers, or a mask of d booleans. It may be traced.
      folds: a static number of stratified folds, or each row's fold number, `(m,)`.
        Traced fold numbers must be below m, and allow no reverse-mode derivative.
      key: varies how the rows are dealt to a number of folds. Without it they are
        dealt in one fixed, scrambled way.
      prior: the weight added to each cell, as in `log_likelihood_ratio`. By default,
        that of two rows with `folds`, as in `fit_cross`, and otherwise 0.
      sample_weight: how much each row counts, `(m,)`.

    Returns:
      A scalar; ½ for no columns. Under `jit`, NaN for a bad value.

    Examples:
      >>> codes, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
      >>> print(jaxperm.crosses.cross_auc(codes, y, [0]))
      0.5
      >>> print(jaxperm.crosses.cross_auc(codes, y, [0, 1]))
      1.0
    """
    given = codes
    data = as_rows(codes, y, sample_weight, folds)
    codes, classes = data.x, as_classes(data)
    columns = as_columns(columns, "columns", codes.shape[1])
    rows = checks.to_device_of(LabelledRows.of(classes, folds, key, prior), given)
    if not checks.is_traced(codes, columns):
        cells = number_cells(np.asarray(codes)[:, columns])
        size = table_size(int(cells.max()) + 1, len(cells)) or len(cells)
        return _evaluate(
            rows, *jax.device_put((cells.astype(np.int32), classes.bad)), size
        )
    if not checks.is_traced(codes) and codes.max() >= 2**31:
        codes = np.stack(
            [without_gaps(column) for column in np.asarray(codes).T], axis=1
        )
    cells, bad = _traced_cells(codes, columns)
    return _evaluate(rows, cells, classes.bad | bad, len(codes))


@jax.jit(static_argnums=3)
def _evaluate(rows: LabelledRows, cells: Array, bad: Array, size: int) -> Array:
    return jnp.where(bad, jnp.nan, rows.evaluate(cells, size))


@jax.jit
def _traced_cells(codes: Array, columns: Array) -> tuple[Array, Array]:
    """Each row's cell, and whether a code or a column number is bad."""
    m, d = codes.shape
    cells, bad = jnp.zeros(m, jnp.int32), (codes < 0).any()
    if not columns.size:
        return cells, bad
    count = len(columns)
    if columns.dtype == bool:
        count, columns = columns.sum(), jnp.flatnonzero(columns, size=d)  # type: ignore[assignment]
    signed = f"int{max(8 * codes.itemsize, 32)}"

    def extend(step: Array, cells: Array) -> Array:
        return number_pairs(cells, codes[:, columns[step]].astype(signed))

    bad |= ((columns < 0) | (columns >= d)).any()
    return lax.fori_loop(0, count, extend, vary_with(cells, codes, columns)), bad

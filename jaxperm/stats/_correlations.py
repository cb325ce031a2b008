"""Tests of association between two samples, for every pair of rows."""

from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._base.pairing import pairable
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._kernels.operands import Operands
from jaxperm._kernels.sparse import takes_sparse
from jaxperm._pairs.correlations import (
    Correlation,
    Moments,
    correlate,
    rho_and_shapes,
    rho_moments,
)
from jaxperm.stats._pvalues import MOST_EXACT_RHO, MOST_SHORT, Alternative, Method, Test

Missing = Literal["propagate", "last", "omit"]

# Kendall's exact distribution costs O(n³) to make. With "omit", every size's is kept.
_MOST_EXACT, _MOST_EXACT_OMITTING = 1000, 250


class CorrelationResult(NamedTuple):
    """A test of each pair of samples. Each field has the shapes of a kernel.

    Attributes:
      statistic: the correlation.
      pvalue: the p-value. It underflows to 0 below about 1e-38 in float32.
      log_pvalue: its natural logarithm, which does not; but see `spearman_test`.
    """

    statistic: Array
    pvalue: Array
    log_pvalue: Array


@takes_sparse
def kendall_test(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    alternative: Alternative = "two-sided",
    method: Method = "auto",
    missing: Missing = "propagate",
    descending: bool = False,
    paired: bool = False,
) -> CorrelationResult:
    """Kendall's tau-b and its p-value, for all pairs of rows.

    The null hypothesis is that the two samples are independent. The p-values are not
    corrected for multiple testing. At large n the cost is about that of `kendall`.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`, dense or SciPy sparse.
      y: `(n,)` or `(p, n)`; by default, `x`.
      alternative: that tau is not 0 (`"two-sided"`), is `"less"`, or is `"greater"`.
      method: `"auto"` gives SciPy's `kendalltau` on untied samples, which is exact up
        to 33 items. With ties it allows for their skewness and steps, so that p-values
        hold on sparse data. `"exact"` counts permutations, and needs no ties and
        n ≤ 1,000, or 250 with `"omit"`. `"asymptotic"` is SciPy's normal tail, which
        is far too small where most items tie.
      missing: `"propagate"`, `"last"` or `"omit"`, as in `kendall`.
      descending: whether the largest value is the top. Only `"last"` depends on it.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      A `CorrelationResult`; NaN wherever `kendall` is.

    Raises:
      ValueError: for ties with `method="exact"`. Under `jit`, those p-values are NaN.

    Examples:
      >>> result = jaxperm.stats.kendall_test([1, 2, 3, 4, 5], [1, 3, 2, 4, 5])
      >>> print(f"{result.statistic:.1f} {result.pvalue:.4f}")
      0.8 0.0833

    References:
      Kendall, Rank correlation methods, 1970.
    """
    most = _MOST_EXACT_OMITTING if missing == "omit" else _MOST_EXACT
    return _test("tau-b", x, y, alternative, method, missing, descending, paired, most)


@takes_sparse
def spearman_test(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    alternative: Alternative = "two-sided",
    method: Method = "auto",
    missing: Missing = "propagate",
    descending: bool = False,
    paired: bool = False,
) -> CorrelationResult:
    """Spearman's rho and its p-value, for all pairs of rows.

    The null hypothesis is that the two samples are independent. The p-values are not
    corrected for multiple testing. Where rho rounds to ±1 for long untied samples,
    `log_pvalue` is -inf. At large n the cost is about that of `spearman`.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`, dense or SciPy sparse.
      y: `(n,)` or `(p, n)`; by default, `x`.
      alternative: that rho is not 0 (`"two-sided"`), is `"less"`, or is `"greater"`.
      method: on untied samples, `"auto"` is exact up to 12 items, and gives SciPy's
        `spearmanr` from 34 on. Otherwise it allows for the statistic's skewness,
        kurtosis and steps, so that p-values hold on sparse data. `"exact"` needs no
        ties and n ≤ 12. `"asymptotic"` is SciPy's tail, that of Student's t, which is
        far too small on short samples and where most items tie.
      missing: `"propagate"`, `"last"` or `"omit"`, as in `spearman`.
      descending: whether the largest value is the top. Only `"last"` depends on it.
      paired: whether to compare each sample only with its own partner. Then `x` and
        `y` are `(..., n)`, their leading axes broadcast, and the result is `(...)`.

    Returns:
      A `CorrelationResult`; NaN wherever `spearman` is. A p-value needs three items.

    Raises:
      ValueError: for ties with `method="exact"`. Under `jit`, those p-values are NaN.

    Examples:
      >>> result = jaxperm.stats.spearman_test([1, 2, 3, 4, 5], [1, 3, 2, 4, 5])
      >>> print(f"{result.statistic:.1f} {result.pvalue:.4f}")
      0.9 0.0833
    """
    return _test(
        "rho", x, y, alternative, method, missing, descending, paired, MOST_EXACT_RHO
    )


def _test(
    correlation: Correlation,
    x: ArrayLike,
    y: ArrayLike | None,
    alternative: Alternative,
    method: Method,
    missing: Missing,
    descending: bool,
    paired: bool,
    most_exact: int,
) -> CorrelationResult:
    checks.check_option(alternative, "alternative", get_args(Alternative))
    checks.check_option(method, "method", get_args(Method))
    checks.check_option(missing, "missing", get_args(Missing))
    operands = Operands.of(x, y, paired=paired, descending=descending, missing=missing)
    if method == "exact":
        subject = "With `method='exact'`, `x` has"
        limits.check(operands.n, most_exact, subject, "items", "Leave `method` out.")
    result, has_ties = _tested(operands, correlation, alternative, method)
    if method == "exact":
        checks.raise_if(has_ties, "`method` 'exact' needs samples with no ties.")
    return result


@jax.jit(static_argnums=(1, 2, 3))
@pairable
def _tested(
    operands: Operands,
    correlation: Correlation,
    alternative: Alternative,
    method: Method,
) -> tuple[CorrelationResult, Any]:
    n, omit = operands.n, operands.missing == "omit"
    test = Test(
        correlation == "rho", alternative, method, range(0 if omit else n, n + 1)
    )
    if test.is_rho and not omit:
        rho, *shapes = rho_and_shapes(*operands.rows, operands.dtype)
        items = jnp.asarray(n, rho.dtype)
        moments = rho_moments(rho, items, *shapes)
    else:
        moments, shapes = Moments(*_moments(operands, correlation)), []
    if shapes and method == "auto" and n > MOST_SHORT:
        # Rho is so cheap that the correction is worth skipping. Each branch forms its
        # own moments, which are then never stored.
        pvalues = lax.cond(
            jnp.stack([(shape[..., 0] > 1).any() for shape in shapes]).any(),
            lambda: test.pvalues(rho_moments(rho, items, *shapes), correct=True),
            lambda: test.pvalues(rho_moments(rho, items, *shapes), correct=False),
        )
    else:
        pvalues = test.pvalues(moments, correct=method == "auto")
    fields = (field.reshape(operands.shape) for field in (moments.value, *pvalues))
    is_tied = (moments.minority < 0) & ~jnp.isnan(moments.value)
    return CorrelationResult(*fields), method == "exact" and is_tied.any()


@bounded_under_vmap(Operands.working_size)
def _moments(operands: Operands, correlation: Correlation) -> Array:
    omit, count = operands.missing == "omit", len(Moments._fields)
    return correlate(
        *operands.rows, correlation, operands.dtype, omit=omit, moments=count
    )

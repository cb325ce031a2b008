"""Tests of association between two samples, for every pair of rows."""

import math
from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr

from jaxperm._base.batches import bounded_under_vmap
from jaxperm._inputs import checks, limits
from jaxperm._inputs.checks import ArrayLike
from jaxperm._kernels.operands import Operands
from jaxperm._kernels.positions import spearman_of
from jaxperm._pairs.correlations import Correlation, Moments, correlate
from jaxperm.stats._tails import log_correlation_tail, log_inversions_cdf

Alternative = Literal["two-sided", "less", "greater"]
Method = Literal["auto", "exact", "asymptotic"]
Missing = Literal["propagate", "last", "omit"]

# SciPy's threshold.
_MOST_ITEMS_EXACT_BY_DEFAULT = 33
# The exact distribution costs O(n³) to make. With "omit", every size's is kept.
_MOST_ITEMS_EXACT = 1000
_MOST_ITEMS_EXACT_OMITTING = 250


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


def kendall_test(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    alternative: Alternative = "two-sided",
    method: Method = "auto",
    missing: Missing = "propagate",
    descending: bool = False,
) -> CorrelationResult:
    """Kendall's tau-b and its p-value, as SciPy's `kendalltau`, for all pairs of rows.

    The null hypothesis is that the two samples are independent. The p-values are not
    corrected for multiple testing. At large n the cost is about that of `kendall`.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`.
      y: `(n,)` or `(p, n)`; by default, `x`.
      alternative: that tau is not 0 (`"two-sided"`), is `"less"`, or is `"greater"`.
      method: `"exact"` counts permutations, and needs samples with no ties and
        n ≤ 1,000, or 250 with `"omit"`. `"asymptotic"` uses the normal distribution,
        with the variance corrected for ties. `"auto"` is exact for untied samples that
        have up to 33 items or are at most one swap from equal or opposite.
      missing: `"propagate"`, `"last"` or `"omit"`, as in `kendall`.
      descending: whether the largest value is the top. Only `"last"` depends on it.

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
    checks.check_option(method, "method", get_args(Method))
    operands = _checked(x, y, alternative, missing, descending)
    if method == "exact":
        most = _MOST_ITEMS_EXACT_OMITTING if missing == "omit" else _MOST_ITEMS_EXACT
        advice = "Use `method='asymptotic'`."
        limits.check(
            operands.n, most, "With `method='exact'`, `x` has", "items", advice
        )
    result, has_ties = _kendall_test(operands, alternative, method)
    if method == "exact":
        checks.raise_if(has_ties, "`method` 'exact' needs samples with no ties.")
    return result


def spearman_test(
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    alternative: Alternative = "two-sided",
    missing: Missing = "propagate",
    descending: bool = False,
) -> CorrelationResult:
    """Spearman's rho and its p-value, as SciPy's `spearmanr`, for all pairs of rows.

    The null hypothesis is that the two samples are independent. The p-value comes from
    Student's t with n - 2 degrees of freedom, which is rough for short samples; there
    `kendall_test` is exact. Where rho rounds to ±1, as it can in float32 for long
    samples that almost agree, `log_pvalue` is -inf. The cost is that of `spearman`.

    Args:
      x: scores or ranks, `(n,)` or `(m, n)`.
      y: `(n,)` or `(p, n)`; by default, `x`.
      alternative: that rho is not 0 (`"two-sided"`), is `"less"`, or is `"greater"`.
      missing: `"propagate"`, `"last"` or `"omit"`, as in `spearman`.
      descending: whether the largest value is the top. Only `"last"` depends on it.

    Returns:
      A `CorrelationResult`; NaN wherever `spearman` is. A p-value needs three items.

    Examples:
      >>> result = jaxperm.stats.spearman_test([1, 2, 3, 4, 5], [1, 3, 2, 4, 5])
      >>> print(f"{result.statistic:.1f} {result.pvalue:.4f}")
      0.9 0.0374
    """
    return _spearman_test(_checked(x, y, alternative, missing, descending), alternative)


def _checked(
    x: ArrayLike,
    y: ArrayLike | None,
    alternative: Alternative,
    missing: Missing,
    descending: bool,
) -> Operands:
    checks.check_option(alternative, "alternative", get_args(Alternative))
    checks.check_option(missing, "missing", get_args(Missing))
    return Operands.of(x, y, descending=descending, missing=missing)


@bounded_under_vmap(Operands.working_size)
def _moments(operands: Operands, correlation: Correlation, count: int) -> Array:
    omit = operands.missing == "omit"
    moments = correlate(
        *operands.rows, correlation, operands.dtype, omit=omit, moments=count
    )
    return moments.reshape(count, *operands.shape)


@jax.jit(static_argnums=(1, 2))
def _kendall_test(
    operands: Operands, alternative: Alternative, method: Method
) -> tuple[CorrelationResult, Array]:
    tau, items, z, minority = Moments(*_moments(operands, "tau-b", 4))
    # The chances of a score at least this far out on its own side, and further out.
    tail = beyond = log_ndtr(-jnp.abs(z))
    is_tied = (minority < 0) & ~jnp.isnan(tau)
    if method != "asymptotic":
        n = operands.n
        most = n if method == "exact" else min(n, _MOST_ITEMS_EXACT_BY_DEFAULT)
        sizes = range(2 if operands.missing == "omit" else max(n, 2), most + 1)
        is_exact = (minority >= 0) & ((items <= most) | (minority <= 1))
        otherwise = jnp.nan if method == "exact" else tail
        tail, beyond = (
            jnp.where(is_exact, log_inversions_cdf(count, items, sizes), otherwise)
            for count in (minority, minority - 1)
        )
    return _result(tau, tail, beyond, alternative), is_tied


@jax.jit(static_argnums=1)
def _spearman_test(operands: Operands, alternative: Alternative) -> CorrelationResult:
    if operands.missing == "omit":
        rho, items = _moments(operands, "rho", 2)
    else:
        rho, items = spearman_of(operands), jnp.asarray(operands.n, operands.dtype)
    tail = jnp.where(items > 2, log_correlation_tail(rho, items), jnp.nan)
    return _result(rho, tail, tail, alternative)


def _result(
    statistic: Array, tail: Array, beyond: Array, alternative: Alternative
) -> CorrelationResult:
    """From the log chances that a statistic is as far out on its side, and further."""
    if alternative == "two-sided":
        log_p = jnp.minimum(tail + math.log(2), 0)
    else:
        agrees = statistic > 0 if alternative == "greater" else statistic < 0
        log_p = jnp.where(agrees, tail, jnp.log1p(-jnp.exp(beyond)))
    log_p = jnp.where(jnp.isnan(statistic), jnp.nan, log_p)
    return CorrelationResult(statistic, jnp.exp(log_p), log_p)

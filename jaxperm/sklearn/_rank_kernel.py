"""A kernel on orders, as a transformer."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state

import jaxperm
from jaxperm._inputs import checks, limits
from jaxperm._pairs.blocks import blocks
from jaxperm.features._nystrom import check_landmarks, whitening
from jaxperm.sklearn._migrations import MigratingEstimator
from jaxperm.sklearn._samples import Values, fitting, new_samples, training_samples

# Each kernel's name, with the options that it takes.
_KERNELS = {
    "kendall": ("missing", "descending"),
    "mallows": ("lam", "normalize", "missing", "descending"),
    "spearman": ("missing", "descending"),
    "weighted_kendall": ("weights", "normalize", "missing", "descending"),
    "average_kendall": ("missing", "descending"),
    "position_kernel": (),
    "adjacency_kernel": (),
}
# A block of the Gram has about this many entries times items, within these sides.
_BLOCK_WORK, _SHORTEST_SIDE, _LONGEST_SIDE = 2**24, 8, 512
_MOST_ROWS_MEASURED = 1024
# A smaller variance, in multiples of eps times the kernel, is rounding error.
_LEAST_VARIANCE = 8


class RankKernel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MigratingEstimator):
    """Turns each row into its kernel with the training rows, or into Nyström features.

    Put it before `SVC(kernel="precomputed")` in a `Pipeline`; or, with `n_components`,
    before a linear model. It works in blocks of one shape, so a search over `lam` and
    any folds compiles once. A row that has no order, such as a constant one, gets 0
    where a named kernel gives NaN.

    Args:
      kernel: `"kendall"`, `"mallows"`, `"spearman"`, `"weighted_kendall"`,
        `"average_kendall"`, `"position_kernel"` or `"adjacency_kernel"`; or a function
        of two matrices, for any other kernel or option.
      lam: for `"mallows"`; by default, 1 over the median distance between different
        training rows.
      weights: for `"weighted_kendall"`.
      normalize: for both of those. With it, a `lam` from 1 to 10 suits any n.
      missing: what NaN means, as for the kernel. By default it is refused. A function
        must be given its own `missing=` too.
      descending: whether the largest value is the top.
      scale: whether to divide the kernel by its variance on the training rows, the
        mean of its diagonal less the mean of all entries, so that an SVM's C = 1 suits
        it. Of more than 1,024 rows, that many are drawn for this and for `lam`.
      n_components: if given, the number of features. That many training rows are drawn
        as landmarks, or all of them if there are fewer; see `features.nystrom`.
      random_state: for that draw.

    Attributes:
      rows_: the training rows, or the landmarks.
      lam_: the `lam` in use.
      scale_: what the kernel is divided by.
      whitening_: the matrix from the kernel to the features, or `None`.
      n_features_in_: the number of columns.
      feature_names_in_: their names, if all are strings.

    Examples:
      >>> from sklearn.pipeline import make_pipeline
      >>> from sklearn.svm import SVC
      >>> from jaxperm.sklearn import RankKernel
      >>> model = make_pipeline(RankKernel("mallows"), SVC(kernel="precomputed"))
      >>> print(model.fit([[1, 2, 3], [3, 2, 1]], ["up", "down"]).predict([[0, 9, 8]]))
      ['up']
    """

    def __init__(
        self,
        kernel: str | Callable[[Any, Any], Any] = "kendall",
        *,
        lam: float | None = None,
        weights: Any = None,
        normalize: bool = False,
        missing: str = "propagate",
        descending: bool = False,
        scale: bool = True,
        n_components: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.lam = lam
        self.weights = weights
        self.normalize = normalize
        self.missing = missing
        self.descending = descending
        self.scale = scale
        self.n_components = n_components
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keeps the rows of `X`, or draws landmarks from them. `y` is ignored."""
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Values:
        """`fit(X).transform(X)`, which reuses the Gram that the fit measures."""
        gram = self._fit(X)
        if self.whitening_ is not None or len(gram) < len(self.rows_):
            return self.transform(X)
        gram /= self.scale_
        return _typed_like(gram, self.rows_)

    def transform(self, X: Any) -> Values:
        """The kernel with each of `rows_`, or as many features, `(m, len(rows_))`."""
        x = new_samples(self, X, "rows_")
        is_same = np.array_equal(x, self.rows_, equal_nan=True)
        gram = self._scaled_gram(x, None if is_same else self.rows_)
        if self.whitening_ is not None:
            for first in range(0, len(gram), _LONGEST_SIDE):
                gram[first : first + _LONGEST_SIDE] @= self.whitening_
        return _typed_like(gram, x)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "propagate"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fit(self, X: Any) -> Values:
        """Fits, and returns the unscaled Gram of the rows that it measured."""
        with fitting(self, X, None, None):
            x = training_samples(self, X)
            measured = self._measure(x)
            if self.n_components is None:
                self.rows_, self.whitening_ = x.copy(), None
            else:
                count = min(checks.as_count(self.n_components, "n_components"), len(x))
                check_landmarks(count, "n_components")
                random = check_random_state(self.random_state)
                self.rows_ = x[random.permutation(len(x))[:count]]
                gram = self._scaled_gram(self.rows_, None)
                self.whitening_ = np.asarray(whitening(gram, count))
            self._n_features_out = len(self.rows_)
        return measured

    def _measure(self, x: Values) -> Values:
        """Sets `lam_` and `scale_`, and returns the Gram of the rows that it used.

        The kernel checks its own options on the way.
        """
        checks.check_flag(self.scale, "scale")
        if len(x) > _MOST_ROWS_MEASURED:
            x = np.random.default_rng(0).choice(x, _MOST_ROWS_MEASURED, replace=False)
        self.lam_ = self.lam
        if self.lam is None and self.kernel == "mallows":
            options = {name: getattr(self, name) for name in _KERNELS["mallows"][1:]}
            distance = functools.partial(jaxperm.kendall_distance, **options)
            distances = self._gram(distance, x, None)
            distances = distances[distances > 0]
            self.lam_ = 1 / float(np.median(distances)) if distances.size else 1.0
        gram = self._gram(self._function(), x if self.scale else x[:1], None)
        own = gram.diagonal().mean(dtype=float)
        variance = float(own - gram.mean(dtype=float))
        rounding = _LEAST_VARIANCE * float(np.finfo(gram.dtype).eps) * abs(own)
        self.scale_ = variance if variance > rounding else 1.0
        if self.scale and abs(variance) < rounding and _differ_in_order(x):
            raise ValueError(
                f"`X`'s rows differ, but their kernel is constant in {gram.dtype}. "
                "Turn on `jax_enable_x64` and pass float64 rows, or choose a kernel "
                "that sees the difference. `scale=False` keeps it as it is."
            )
        return gram

    def _function(self) -> Callable[[Any, Any], Any]:
        if callable(self.kernel):
            return self.kernel
        checks.check_option(self.kernel, "kernel", tuple(_KERNELS))
        names = _KERNELS[self.kernel]
        if self.missing != "propagate" and "missing" not in names:
            raise ValueError(f"`kernel` {self.kernel!r} takes no `missing`.")
        given = vars(self) | {"lam": self.lam_}
        options = {name: given[name] for name in names}
        return functools.partial(getattr(jaxperm, self.kernel), **options)

    def _scaled_gram(self, x: Values, y: Values | None) -> Values:
        gram = self._gram(self._function(), x, y)
        gram /= self.scale_
        return gram

    def _gram(
        self, kernel: Callable[[Any, Any], Any], x: Values, y: Values | None
    ) -> Values:
        """With no `y`, only the blocks on and above the diagonal are computed."""
        others = x if y is None else y
        advice = "Give `n_components`, or transform some of the rows at a time."
        limits.check_result((len(x), len(others)), None, advice)
        side = 1 << (_BLOCK_WORK // x.shape[1]).bit_length() // 2
        side = min(max(side, _SHORTEST_SIDE), _LONGEST_SIDE)
        gram = None
        # With a view, a block on the diagonal runs the same program as the others.
        parts = blocks(lambda a, b: kernel(a, b[:]), x, y, (side, side))
        for rows, columns, block in parts:
            if gram is None:
                gram = np.empty((len(x), len(others)), checks.float_dtype(block))
            if callable(self.kernel) and np.isnan(block).any():
                raise ValueError(
                    "`kernel` gave NaN. If `X` has missing items, give the function "
                    "its own `missing=`, with `functools.partial`."
                )
            gram[rows, columns] = np.where(np.isnan(block), 0, block)
        return gram  # type: ignore[return-value]


def _typed_like(gram: Values, x: Values) -> Values:
    return gram.astype(x.dtype if x.dtype == np.float32 else float, copy=False)


def _differ_in_order(x: Values) -> bool:
    ranks = rankdata(x, axis=1, nan_policy="omit")
    return bool((np.fmin.reduce(ranks) < np.fmax.reduce(ranks)).any())

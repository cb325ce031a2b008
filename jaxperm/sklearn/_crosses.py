"""One-hot columns and their best crosses, from a raw table."""

import dataclasses
import warnings
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, Self, get_args

import numpy as np
import numpy.typing as npt
from scipy import sparse
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm.auto import tqdm

from jaxperm._inputs import checks, limits
from jaxperm._inputs.codes import distinct_cells, find_cells
from jaxperm._inputs.tables import Table, refuse_unreadable
from jaxperm.crosses import Encoding, Progress, encode, select
from jaxperm.crosses._data.encode import as_weighted_table, names_not_to_bin
from jaxperm.crosses._search.beam import check_pairs_of_columns
from jaxperm.crosses._search.identifiers import has_telling_levels
from jaxperm.crosses._search.several import (
    MOST_CLASSES,
    Criterion,
    FoldedRows,
    stratified_folds,
)
from jaxperm.sklearn._migrations import MigratingEstimator
from jaxperm.sklearn._rows import as_targets
from jaxperm.sklearn._samples import Values, fitting, has_names


class CrossFeatures(TransformerMixin, MigratingEstimator):
    """The one-hot columns of a table, and the crosses that add most to a linear model.

    It encodes a raw table, and gives the codes to `crosses.select`, which has the
    method and its cost. That stops early when no cross gains more than chance would.

    Args:
      n_crosses: the most crosses. With 0, the result is the one-hot columns alone.
      max_order: the most columns in a cross.
      objective: `"gain"` ranks crosses by the held-out log loss that they save.
        With `"heldout"`, `"joint"` or `"naive_bayes"` and two classes, they are ranked
        by their own AUC, as in `crosses.search`.
      alpha: the ridge penalty, `l2` in `crosses.select`, and 1/C in
        `LogisticRegression`.
      folds: the number of stratified folds.
      categorical: the names of numeric columns not to bin, as in `crosses.encode`.
      detect_ids: whether to decide, for each other column of numbers, if its levels
        predict held-out labels better than its bins do, and then to keep the levels.
      bins: the most bins for a column of numbers or dates.
      min_count: values with fewer rows share a level with unseen ones.
      sparse_output: whether `transform` gives a CSR matrix, of the kind that
        scikit-learn's `sparse_interface` names. `set_output` needs `False`.
      random_state: shuffles the folds.
      verbose: whether to show a progress bar.

    Attributes:
      crosses_: the chosen crosses in order, each a tuple of column names, or of
        column numbers if the table has no names.
      scores_: for each, the held-out log loss that it saved for a row, or its AUC.
      ids_: the columns whose levels `detect_ids` kept.
      encoding_: the `crosses.Encoding` of the columns, without the training rows.
      cells_: for each column and then each cross, the codes of its output features.
      n_features_in_: the number of columns.
      feature_names_in_: their names, if all are strings.

    Examples:
      >>> from jaxperm.sklearn import CrossFeatures
      >>> table = [["en", "MX"], ["en", "UK"], ["es", "MX"], ["es", "UK"]] * 25
      >>> features = CrossFeatures().fit(table, [0, 1, 1, 0] * 25)
      >>> features.crosses_
      [(0, 1)]
      >>> print(features.get_feature_names_out()[3:6])
      ['x1=UK' 'x0=en & x1=MX' 'x0=en & x1=UK']
    """

    def __init__(
        self,
        n_crosses: int = 10,
        *,
        max_order: int = 3,
        objective: Criterion = "gain",
        alpha: float = 3.0,
        folds: int = 5,
        categorical: Iterable[Hashable] | bool = (),
        detect_ids: bool = True,
        bins: int = 16,
        min_count: float = 0,
        sparse_output: bool = True,
        random_state: int | np.random.RandomState | None = 0,
        verbose: bool = False,
    ) -> None:
        self.n_crosses = n_crosses
        self.max_order = max_order
        self.objective = objective
        self.alpha = alpha
        self.folds = folds
        self.categorical = categorical
        self.detect_ids = detect_ids
        self.bins = bins
        self.min_count = min_count
        self.sparse_output = sparse_output
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learns levels, bins and crosses from a table `X` and class labels `y`.

        In choosing crosses, weights are scaled to the effective number of rows.
        """
        with fitting(self, X, y, sample_weight):
            self._check_options()
            self._fit(_as_table(X), y, sample_weight)
        return self

    def _fit(self, data: Any, y: Any, sample_weight: Any) -> None:
        table, weights = as_weighted_table(data, sample_weight, "X")
        if self.n_crosses:
            check_pairs_of_columns(len(table.names))
        categorical = names_not_to_bin(self.categorical, table)
        counted = weights > 0

        def encoded(unbinned: set[Hashable]) -> Encoding:
            return encode(
                data,
                categorical=unbinned,
                bins=self.bins,
                min_count=self.min_count,
                sample_weight=weights,
            )

        encoding, rows = encoded(categorical), self._labelled(y, weights)
        self.ids_ = []
        if rows and self.detect_ids:
            self.ids_ = [*self._find_ids(table, encoding, counted, rows)]
        if self.ids_:
            encoding = encoded(categorical | set(self.ids_))
        codes, names = encoding.codes, encoding.names
        found = self._choose(codes[counted], rows) if rows and self.n_crosses else []
        self.crosses_ = [tuple(names[j] for j in columns) for columns, _ in found]
        self.scores_ = np.array([score for _, score in found])
        self.encoding_ = dataclasses.replace(encoding, codes=codes[:0].copy())
        self.cells_ = [
            distinct_cells(codes[:, b][counted])[0] for b in self._column_sets()
        ]
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)

    def transform(self, X: Any) -> Any:
        """The one-hot matrix. A level or cell that is new has only zeros."""
        check_is_fitted(self)
        table = _as_table(X)
        if not has_names(table):
            validate_data(self, table, reset=False, skip_check_array=True)
        codes = self.encoding_.transform(table)
        places = np.column_stack(
            [
                find_cells(cells, codes[:, columns])
                for cells, columns in zip(self.cells_, self._column_sets(), strict=True)
            ]
        )
        widths = np.array([len(cells) for cells in self.cells_])
        known = places < widths
        features = (places + np.cumsum(widths) - widths)[known]
        starts = np.r_[0, np.cumsum(known.sum(axis=1))]
        shape = len(codes), int(widths.sum())
        matrix = sparse.csr_matrix((np.ones(len(features)), features, starts), shape)
        if not self.sparse_output:
            limits.check_result(shape, None, "Set `sparse_output=True`.")
            return matrix.toarray()
        as_array = get_config().get("sparse_interface") == "sparray"
        return sparse.csr_array(matrix) if as_array else matrix

    def get_feature_names_out(
        self, input_features: Any = None
    ) -> npt.NDArray[np.object_]:
        """A name such as `"job=nurse & age=[31, 35]"` for each output feature."""
        check_is_fitted(self)
        names = self._input_names(input_features)
        levels = [*map(_level_names, self.encoding_.levels)]
        return np.array(
            [
                " & ".join(
                    f"{names[j]}={levels[j][c]}"
                    for j, c in zip(columns, cell, strict=True)
                )
                for columns, cells in zip(self._column_sets(), self.cells_, strict=True)
                for cell in cells.tolist()
            ],
            object,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_options(self) -> None:
        checks.check_option(self.objective, "objective", get_args(Criterion))
        checks.check_flag(self.detect_ids, "detect_ids")
        for name, least in (("n_crosses", 0), ("max_order", 2), ("folds", 2)):
            checks.as_count(getattr(self, name), name, least)
        if not checks.as_nonnegative_scalar(self.alpha, "alpha") > 0:
            raise ValueError(f"`alpha` must be above 0, not {self.alpha}.")

    def _labelled(self, y: Any, weights: Values) -> FoldedRows | None:
        """The rows that count. Plain one-hot columns need no labels, and take any."""
        if not (self.n_crosses or (self.detect_ids and _are_classes(y, weights))):
            return None
        y, counted = as_targets(self, y, None), weights > 0
        check_consistent_length(weights, y)
        check_classification_targets(y)
        shuffled = check_random_state(self.random_state).permutation(counted.sum())
        objective = self.objective if self.n_crosses else "gain"
        fold = stratified_folds(y[counted], shuffled, self.folds)
        return FoldedRows.of(y[counted], weights[counted], fold, objective)

    def _find_ids(
        self, table: Table, encoding: Encoding, counted: Values, rows: FoldedRows
    ) -> Iterator[Hashable]:
        """The binned columns whose levels are worth keeping."""
        for name, levels, bins in zip(
            encoding.names, encoding.levels, encoding.codes.T, strict=True
        ):
            if not any(isinstance(b, tuple) and b[:1] != b[1:] for b in levels):
                continue
            column = table.read(name)
            if column.kind == "numbers" and has_telling_levels(
                column.places[counted], bins[counted], rows, self.alpha
            ):
                yield name

    def _choose(
        self, codes: Values, rows: FoldedRows
    ) -> list[tuple[tuple[int, ...], float]]:
        def show(step: Progress) -> None:
            bar.set_postfix_str(
                f"{step.done:,} of {step.total:,} of size {step.size}", refresh=False
            )
            bar.update(0)

        crosses = select(
            codes,
            rows.labels,
            self.n_crosses,
            max_order=self.max_order,
            objective=self.objective,
            l2=self.alpha,
            folds=rows.fold,
            sample_weight=rows.weights,
            callback=show,
        )
        bar = tqdm(
            crosses, "Crosses", self.n_crosses, miniters=0, disable=not self.verbose
        )
        return [*bar]

    def _column_sets(self) -> list[list[int]]:
        """The column numbers of each column and then of each cross."""
        number = {name: j for j, name in enumerate(self.encoding_.names)}
        singles = [(name,) for name in number]
        return [[number[name] for name in names] for names in singles + self.crosses_]

    def _input_names(self, given: Any) -> list[Any]:
        own = [n if isinstance(n, str) else f"x{n}" for n in self.encoding_.names]
        if given is None:
            return own
        if len(given) != len(own):
            raise ValueError(
                f"input_features should have length equal to number of features "
                f"({len(own)}), got {len(given)}"
            )
        if hasattr(self, "feature_names_in_") and list(given) != own:
            raise ValueError("input_features is not equal to feature_names_in_")
        return list(given)


def _as_table(X: Any) -> Any:
    """A frame or structured array as it is; anything else as scikit-learn takes it."""
    refuse_unreadable(X, "X")
    if has_names(X):
        return X
    # As objects, since NumPy would turn the numbers in a mixed list into text.
    dtype = object if isinstance(X, list | tuple) else None
    checked = check_array(X, dtype=dtype, ensure_all_finite=False)
    return X if np.ma.isMaskedArray(X) else checked


def _are_classes(y: Any, weights: Values) -> bool:
    """Whether `y` is plainly one of a few classes for each row."""
    try:
        with warnings.catch_warnings(action="ignore"):
            is_discrete = type_of_target(y) in ("binary", "multiclass")
    except (TypeError, ValueError):
        return False
    if not is_discrete or np.shape(y) != weights.shape:
        return False
    return (
        2
        <= len(np.unique(np.asarray(y)[weights > 0]))
        <= min(MOST_CLASSES, len(y) // 2)
    )


def _level_names(levels: tuple[Any, ...]) -> list[str]:
    def name(level: Any, spell: Any) -> str:
        if isinstance(level, tuple) and len(level) == 2:
            low, high = map(spell, level)
            return low if low == high else f"[{low}, {high}]"
        return "<missing>" if level is None else spell(level)

    names = [*(name(level, str) for level in levels), "<other>"]
    if len(set(names)) < len(names):  # As with 1 and "1".
        names[:-1] = (name(level, repr) for level in levels)
    return names

"""Feature crosses: the best AUC that a set of columns allows, and searches for one.

The theory is that of Chen, Esfandiari, Fu, Mirrokni and Yu, Feature cross search via
submodular optimization, 2021.
"""

from jaxperm.crosses._data.encode import Encoding, encode
from jaxperm.crosses._data.hardness import hardness_instance
from jaxperm.crosses._metrics.auc import (
    commutator_tv,
    log_likelihood_ratio,
    max_auc,
    mutual_information,
    roc_auc,
)
from jaxperm.crosses._metrics.cross_auc import cross_auc
from jaxperm.crosses._metrics.fit import Cross, fit_cross
from jaxperm.crosses._naive_bayes.auc import class_conditionals, naive_bayes_auc
from jaxperm.crosses._naive_bayes.product import Bounds
from jaxperm.crosses._search.beam import Progress
from jaxperm.crosses._search.greedy import GreedyResult, greedy
from jaxperm.crosses._search.search import SearchResult, exhaustive, search
from jaxperm.crosses._search.several import select

__all__ = [
    "Bounds",
    "Cross",
    "Encoding",
    "GreedyResult",
    "Progress",
    "SearchResult",
    "class_conditionals",
    "commutator_tv",
    "cross_auc",
    "encode",
    "exhaustive",
    "fit_cross",
    "greedy",
    "hardness_instance",
    "log_likelihood_ratio",
    "max_auc",
    "mutual_information",
    "naive_bayes_auc",
    "roc_auc",
    "search",
    "select",
]

"""Probability distributions over rankings, and their fits.

Each distribution is a pytree with `sample` and `log_prob`. `missing` says what NaN
means, and `sample_weight` can hold the number of voters for each row.
"""

from jaxperm.distributions._fits import fit_mallows, fit_mixture, fit_plackett_luce
from jaxperm.distributions._mallows import Mallows
from jaxperm.distributions._mixture import Mixture
from jaxperm.distributions._plackett_luce import PlackettLuce

__all__ = [
    "Mallows",
    "Mixture",
    "PlackettLuce",
    "fit_mallows",
    "fit_mixture",
    "fit_plackett_luce",
]

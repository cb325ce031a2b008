"""Ratings from battles between two items, with their errors: a leaderboard."""

from jaxperm.comparisons._fit import fit
from jaxperm.comparisons._ratings import RankIntervals, Ratings

__all__ = ["RankIntervals", "Ratings", "fit"]

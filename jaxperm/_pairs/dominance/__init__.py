"""Weighted sums over concordant pairs. `dispatch` picks the algorithm."""

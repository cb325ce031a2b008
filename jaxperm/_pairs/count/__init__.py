"""Exact counts of concordant and discordant pairs. `dispatch` picks the algorithm."""

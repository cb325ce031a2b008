"""Exact counts of item pairs: one file an algorithm, and `choose` to pick one."""

"""Exact counts of item pairs: one file an algorithm, and `dispatch` to pick one."""

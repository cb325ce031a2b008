"""Searches for the best crosses."""

"""Bounds on the AUC of columns that are independent given the label."""

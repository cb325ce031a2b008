"""The AUC of a score, of a column and of a cross."""

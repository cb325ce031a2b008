"""The one place where arrays, labels and tables are checked and converted."""

"""The one way to sort a sample and find its tied groups."""

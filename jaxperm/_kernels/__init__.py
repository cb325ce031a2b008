"""The kernels' formulas, over the pair-counting layer."""

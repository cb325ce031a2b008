"""What the learned models share: checks, losses, the SVD and the fitting loop."""

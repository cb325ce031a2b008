"""JAX plumbing that knows nothing of orders."""

"""The optional C++ code for CPUs: loading it, and calling it from JAX."""

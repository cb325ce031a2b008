"""Brute-force definitions in NumPy. They share no code with the library."""

"""Numba kernels for the primitives."""

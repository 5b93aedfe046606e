"""Triton kernels for the blocks and the primitives, and CUDA graphs."""

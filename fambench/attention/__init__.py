"""Attention blocks, the primitives they share, and loading a block from a spec."""

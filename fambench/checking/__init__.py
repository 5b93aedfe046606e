"""Trying a block before it is measured, and making blocks and networks ready to count."""

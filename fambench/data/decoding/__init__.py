"""Turning image and mask files into arrays."""

"""Segmentation and classification of any images: pictures or volumes, of any channels."""

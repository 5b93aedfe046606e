"""Segmentation networks and the sites at which they take attention blocks."""

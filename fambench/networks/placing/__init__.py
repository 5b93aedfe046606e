"""Choosing the places in a network where blocks go, and putting them there."""

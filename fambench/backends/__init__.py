"""Faster ways to run a block that leave its weights, results and counts as they are."""

"""Replacing slow spellings in code that nobody has edited, while it runs."""

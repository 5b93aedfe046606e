"""Trying a block before any long work, and readying blocks and networks to be measured."""

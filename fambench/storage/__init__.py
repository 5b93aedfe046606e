"""Run folders and their stores. Nothing here imports torch."""

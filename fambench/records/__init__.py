"""The typed results that every layer passes on. Nothing here imports torch."""

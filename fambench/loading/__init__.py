"""Problem users' code from a spec, and telling when it has changed. No torch."""

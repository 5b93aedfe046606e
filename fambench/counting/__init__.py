"""Operation counts: ours, by operator, and those of the outside counters."""

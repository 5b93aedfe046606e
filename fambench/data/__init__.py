"""CT slices, lung masks and shape priors, from files on disk to memory-mapped arrays."""

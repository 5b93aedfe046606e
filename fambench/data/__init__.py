"""Images, labels and priors, from files on disk to memory-mapped arrays.

discovery lists the cases, decoding reads their files, a preparer (lung_ct or general) makes
samples of them, and the writer stores those in the cache.
"""

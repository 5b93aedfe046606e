"""The training loop, its sampler, its checkpoints and its scores."""

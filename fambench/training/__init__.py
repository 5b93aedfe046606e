"""Training one network: its batches, its steps, its checkpoints and its test."""

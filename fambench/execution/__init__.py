"""Running jobs: in worker processes, on several devices, or on Slurm."""

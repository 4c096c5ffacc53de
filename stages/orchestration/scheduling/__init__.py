"""Run the stages of dvc.yaml concurrently, on this machine or on a Slurm cluster."""

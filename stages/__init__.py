"""One module for each stage of dvc.yaml. `python -m stages NAME` runs the stage NAME."""

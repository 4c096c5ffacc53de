"""`kgvqa plan`: predict what `dvc repro` would do, without changing dvc.lock or an artifact."""

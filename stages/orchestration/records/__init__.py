"""The validation and fingerprinting modules of the `check` stage."""

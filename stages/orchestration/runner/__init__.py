"""Run a stage: read its settings, verify its inputs and code, and start its processes."""

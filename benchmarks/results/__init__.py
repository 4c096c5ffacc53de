"""Measure the figures of the docs, record them with their commit and machine, and render their tables."""

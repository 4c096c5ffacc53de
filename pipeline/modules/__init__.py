"""Reusable neural network modules."""

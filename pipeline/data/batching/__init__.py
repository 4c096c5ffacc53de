"""Samples, collators and the tensor batches that models receive."""

"""Partition the questions of a dataset into training, validation and test rows."""

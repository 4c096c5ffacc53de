"""A small classifier on frozen image and question features, with no graph and no pretraining."""

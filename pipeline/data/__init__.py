"""Data loading: dataset readers, image and table I/O, splits, caches and collators."""

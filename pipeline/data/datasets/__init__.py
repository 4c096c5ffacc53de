"""Question and caption datasets, with one module per format."""

"""Text embeddings of concept descriptions and semantic types."""

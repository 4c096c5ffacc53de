"""Download public datasets from their publishers."""

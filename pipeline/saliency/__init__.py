"""Attribute an answer to image patches and graph nodes, and render the heatmaps."""

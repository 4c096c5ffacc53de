"""Train the image routes of graph answering on a network's frozen features."""

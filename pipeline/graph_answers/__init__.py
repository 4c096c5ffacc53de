"""Answer from typed triples: ground entities in the image or the question, and follow a relation."""

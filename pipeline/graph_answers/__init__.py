"""Answer a model's questions from triples, with the entity from the question or from the image."""

"""Answer a question by parsing it into a query on the triples, or abstain."""

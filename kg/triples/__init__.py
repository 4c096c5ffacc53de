"""Read files of (head, relation, tail, source) triples, and index them for lookup."""

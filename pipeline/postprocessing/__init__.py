"""Postprocessing of a model's candidate answers: optional reranking, then calibration."""

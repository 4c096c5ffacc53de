"""Model definitions. Each VQA model is one package, which `pipeline.registry` imports by name."""

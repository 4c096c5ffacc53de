from functools import partial

import pytest

from kg.concept_embeddings.config import ConceptEmbeddingConfig
from kg.linking.config import LinkConfig
from kg.organ_graph import OrganGraphConfig
from kg.terminology.config import TerminologyConfig


@pytest.mark.parametrize(
    ("create_config", "key"),
    [
        (partial(TerminologyConfig, format="obo"), "path"),
        (OrganGraphConfig, "path"),
        (LinkConfig, "ner_model"),
        (ConceptEmbeddingConfig, "checkpoint"),
    ],
)
def test_only_leading_tilde_is_expanded(monkeypatch, tmp_path, create_config, key):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert str(getattr(create_config(**{key: "~/data"}), key)) == str(tmp_path / "data")
    assert str(getattr(create_config(**{key: "data/~a"}), key)) == "data/~a"

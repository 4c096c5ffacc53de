"""The knowledge graph: terminologies, entity linking, concept selection and embeddings.

>>> kgvqa.kg.link_entities("No pneumothorax.", "ontologies/")
>>> kgvqa.kg.load_graph("artifacts").to_pyg()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .graph import KnowledgeGraph, load_graph
    from .linking.api import Link, link_entities
    from .query.knowledge import Knowledge, load_knowledge

__all__ = ["Knowledge", "KnowledgeGraph", "Link", "link_entities", "load_graph", "load_knowledge"]
_MODULE_BY_NAME = {
    "KnowledgeGraph": ".graph",
    "load_graph": ".graph",
    "Knowledge": ".query.knowledge",
    "load_knowledge": ".query.knowledge",
    "Link": ".linking.api",
    "link_entities": ".linking.api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # A dynamic import: spaCy is slow to import, and each graph stage would otherwise depend on the API.
    return getattr(import_module(_MODULE_BY_NAME[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""Re-export the triple store and the question parser, which `kg` defines."""

from typing import TYPE_CHECKING

# In a project, `kg` and `pipeline` are sibling packages. Once installed, they are `kgvqa.kg` and `kgvqa`.
if TYPE_CHECKING or __package__ == "pipeline":
    from kg.query.answer import Direction, KnowledgeAnswer, Query
    from kg.query.knowledge import Knowledge
    from kg.query.language import is_in_class, list_variants, stem_word
    from kg.query.parse import Parse, QuestionKind
    from kg.query.relations import RelationEntry, read_relations
    from kg.triples.names import normalize_name
    from kg.triples.store import TripleStore, open_store
    from kg.triples.triple import Triple
else:
    from .kg.query.answer import Direction, KnowledgeAnswer, Query
    from .kg.query.knowledge import Knowledge
    from .kg.query.language import is_in_class, list_variants, stem_word
    from .kg.query.parse import Parse, QuestionKind
    from .kg.query.relations import RelationEntry, read_relations
    from .kg.triples.names import normalize_name
    from .kg.triples.store import TripleStore, open_store
    from .kg.triples.triple import Triple

__all__ = [
    "Direction", "Knowledge", "KnowledgeAnswer", "Parse", "Query", "QuestionKind", "RelationEntry", "Triple",
    "TripleStore", "is_in_class", "list_variants", "normalize_name", "open_store", "read_relations",
    "stem_word",
]  # fmt: skip

"""The result of a query. This module imports no third-party library."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from ..triples.triple import Triple

UNKNOWN = "unknown"


class Form(StrEnum):
    LOOKUP = "lookup"  # the entities that a relation leads to
    CHECK = "check"  # whether a relation holds between two entities
    INTERSECTION = "intersection"  # the results that several lookups share
    TWO_HOP = "two_hop"  # a lookup on the results of another


class Direction(StrEnum):
    FORWARD = "forward"  # the entity is the head
    BACKWARD = "backward"  # the entity is the tail


@dataclass(frozen=True)
class Query:
    """How a question was read."""

    form: Form
    entities: tuple[str, ...]  # as the graph spells them
    relations: tuple[str, ...]  # as the catalog names them, or the graph if the catalog lacks them
    directions: tuple[Direction, ...]  # one for each relation
    text: str  # the triple patterns, such as "(gout, treatment, ?)"
    not_considered: tuple[str, ...] = ()  # the parts of the question that the query cannot express

    def __str__(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        return {
            key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()
        }


@dataclass(frozen=True)
class KnowledgeAnswer:
    """An answer with the triples that it cites, or an abstention with its reason."""

    answer: str = UNKNOWN
    confidence: float | None = None  # that the question was read correctly; it says nothing about the triples
    facts: tuple[Triple, ...] = ()
    total: int = 0  # the number of facts before they were cut to `max_facts`
    abstained: bool = True
    reason: str | None = None
    query: Query | None = None  # None if the question could not be read

    def __str__(self) -> str:
        lines = [f"{self.answer}: {self.reason}" if self.abstained else self.answer]
        if self.query:
            lines.append(f"Read as: {self.query}")
            if self.query.not_considered:
                lines.append(f"Not considered: {'; '.join(self.query.not_considered)}")
        lines += ["Fact: {} | {} | {} [{}]".format(*fact) for fact in self.facts]
        if self.total > len(self.facts):
            lines.append(f"Showing {len(self.facts):,} of {self.total:,} facts.")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-serializable values."""
        return vars(self) | {
            "facts": [fact._asdict() for fact in self.facts],
            "query": self.query.to_dict() if self.query else None,
        }

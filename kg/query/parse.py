"""The reading of a question: what the parser returns, and the executor runs."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from .answer import Direction, Form, Query
from .tokens import (
    Entity,
    Step,
    Token,
)

IMAGE_REASON = "The question is about an image, not about the triples."


class QuestionKind(StrEnum):
    KNOWLEDGE = "knowledge"  # "How is gout treated?"
    IMAGE = "image"  # "Is the liver normal?"
    IMAGE_SUBJECT = "image_subject"  # "How is the disease on the left treated?"
    IMAGE_ANSWER = "image_answer"  # "Which organ in the picture stores urine?"
    UNKNOWN = "unknown"  # neither about an image nor about a relation, as far as the parser can tell


class Clause(NamedTuple):
    """A lookup of `step` from the entities of `subject`, or a check if there is an `object`."""

    subject: Token
    step: Step
    object: Token | None
    confidence: float
    not_considered: tuple[str, ...] = ()

    def format_patterns(self) -> list[str]:
        """Return the clause as triple patterns, such as "(gout, treatment, ?)"."""
        patterns: list[str] = []

        def add_pattern(source: str, step: Step, target: str) -> None:
            head, tail = (source, target) if step.direction == Direction.FORWARD else (target, source)
            patterns.append(f"({head}, {step.relation}, {tail})")

        def format_argument(mask: Token) -> str:
            names = " | ".join(entity.name for entity in mask.entities) or "the entity in the image"
            if mask.step:
                add_pattern(names, mask.step, "?x")
            return "?x" if mask.step else names

        add_pattern(
            format_argument(self.subject), self.step, format_argument(self.object) if self.object else "?"
        )
        return patterns


@dataclass(frozen=True)
class Parse:
    """The reading of a question. It has either `clauses` or the `reason` why it has none."""

    kind: QuestionKind
    clauses: tuple[Clause, ...] = ()
    reason: str | None = None
    entities: tuple[Entity, ...] = ()  # those that the question names
    is_intersection: bool = False
    asks_presence: bool = False  # an `IMAGE_ANSWER` question that expects yes or no
    may_be_visual: bool = False  # an image could answer it too: "Where is the liver?"

    @property
    def confidence(self) -> float | None:
        return min((clause.confidence for clause in self.clauses), default=None)

    @property
    def has_subject(self) -> bool:
        """Whether the parse can run: it has clauses, and none waits for an entity from the image."""
        return bool(self.clauses) and all(clause.subject.entities for clause in self.clauses)

    @property
    def relation(self) -> str | None:
        return self.clauses[0].step.relation if self.clauses else None

    @property
    def direction(self) -> Direction | None:
        return self.clauses[0].step.direction if self.clauses else None

    @property
    def description(self) -> str | None:
        """The subject's words if they name no entity, such as "stores urine"."""
        entities = self.clauses[0].subject.entities if self.clauses else ()
        return next((entity.name for entity in entities if not entity.keys), None)

    @property
    def query(self) -> Query | None:
        if not self.clauses:
            return None
        masks = [mask for clause in self.clauses for mask in (clause.subject, clause.object) if mask]
        steps = [mask.step for mask in masks if mask.step] + [clause.step for clause in self.clauses]
        if any(clause.object for clause in self.clauses):
            form = Form.CHECK
        elif self.is_intersection:
            form = Form.INTERSECTION
        else:
            form = Form.TWO_HOP if len(steps) > len(self.clauses) else Form.LOOKUP
        text = ", ".join(pattern for clause in self.clauses for pattern in clause.format_patterns())
        return Query(
            form=form,
            entities=tuple(dict.fromkeys(entity.name for mask in masks for entity in mask.entities)),
            relations=tuple(step.relation for step in steps),
            directions=tuple(step.direction for step in steps),
            text=f"the shared results of {text}" if self.is_intersection else text,
            not_considered=tuple(
                dict.fromkeys(text for clause in self.clauses for text in clause.not_considered)
            ),
        )


class UnreadableError(Exception):
    """A reading was rejected. `kind` is the best guess of what the question is about."""

    def __init__(self, reason: str, kind: QuestionKind = QuestionKind.KNOWLEDGE) -> None:
        super().__init__(reason)
        self.kind = kind

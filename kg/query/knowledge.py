"""`Knowledge` answers questions from a set of triples, and cites them.

>>> knowledge = kgvqa.load_knowledge("triples.csv")
>>> knowledge.ask("How is gout treated?").facts
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import overload

import polars as pl

from ..artifacts import PathLike
from ..errors import InputError
from ..triples.names import normalize_name
from ..triples.store import ColumnsArgument, TripleStore, open_store
from ..triples.triple import Triple
from .aliases import build_alias_table, index_aliases
from .answer import KnowledgeAnswer
from .catalog import Catalog
from .classifier import QuestionClassifier
from .encoder import DEFAULT_ENCODER, EmbedFunction, SentenceEncoder
from .executor import Executor
from .language import is_in_class, stem_word
from .linker import EntityLinker
from .parse import Parse, QuestionKind
from .parser import MAX_QUESTION_LENGTH, QuestionParser
from .relations import RelationEntry, read_relations

MAX_FACTS = 20
MAX_SUBJECTS = 5000


class Knowledge:
    """A graph that answers questions.

    Args:
        store: The triples.
        embed: Returns a vector for each of a list of sentences. Without it, the parser uses only n-grams.
        aliases: The result of `build_alias_table`. Answers never contain its `alias` column.
        relations: The result of `read_relations`.
        max_facts: The number of facts to which a long answer is cut.
    """

    def __init__(
        self,
        store: TripleStore,
        embed: EmbedFunction | None = None,
        aliases: pl.DataFrame | None = None,
        relations: Mapping[str, RelationEntry] | None = None,
        max_facts: int = MAX_FACTS,
    ) -> None:
        if max_facts < 1:
            raise InputError(f"max_facts must be at least 1, got {max_facts}.")
        self.store = store
        self._catalog = Catalog(store.relations, relations or {})
        alias_store = index_aliases(aliases) if aliases is not None and len(aliases) else None
        self._linker = EntityLinker(store, self._catalog, alias_store)
        self._classifier = QuestionClassifier(self._catalog.trained_relations, embed)
        self._parser = QuestionParser(self._catalog, self._linker, self._classifier)
        self._executor = Executor(store, self._catalog, self._classifier, max_facts)

    @overload
    def ask(self, questions: str) -> KnowledgeAnswer: ...  # type: ignore[overload-overlap]
    @overload
    def ask(self, questions: Iterable[str]) -> list[KnowledgeAnswer]: ...
    def ask(self, questions: str | Iterable[str]) -> KnowledgeAnswer | list[KnowledgeAnswer]:
        """Answer a question, or each of several. An answer either cites facts or abstains."""
        if isinstance(questions, str) or not isinstance(questions, Iterable):
            return self.execute(self.parse(questions))
        return [self.execute(self.parse(question)) for question in questions]

    def parse(self, question: str) -> Parse:
        """Read `question` without running it. `Parse.kind` tells whether it needs an image."""
        if not isinstance(question, str):
            raise InputError(f"A question must be a string, got {type(question).__name__}.")
        return self._parser.parse_question(question)

    def execute(
        self, parse: Parse, entity: str | None = None, among: Iterable[str] | None = None
    ) -> KnowledgeAnswer:
        """Run `parse` on the triples.

        Args:
            entity: The name of the subject, if the question refers to the image or only describes it. It
                never replaces an entity that the question names. `list_subjects` gives the candidates.
            among: The names that the answer may contain, such as the entities found in an image. An
                `IMAGE_ANSWER` question needs them.
        """
        if not parse.clauses:
            return KnowledgeAnswer(
                reason=f"{parse.reason}{self._executor.describe_entities(parse.entities[:2])}"
            )
        parse = parse if entity is None else self._supply_subject(parse, entity)
        if not parse.has_subject or (parse.kind == QuestionKind.IMAGE_ANSWER and among is None):
            return KnowledgeAnswer(
                reason="The question refers to an image. Name the entity.", query=parse.query
            )
        allowed_keys = (
            None if among is None else {key for name in among for key in self._linker.link_name(name).keys}
        )
        answer = self._executor.execute_parse(parse, allowed_keys)
        return replace(answer, answer="yes") if parse.asks_presence and not answer.abstained else answer

    def list_subjects(self, parse: Parse, limit: int = MAX_SUBJECTS) -> list[str]:
        """Return the names of entities that have the relation of `parse`, from up to `limit` triples."""
        names = (
            triple.head if edge.is_head else triple.tail
            for clause in parse.clauses[:1]
            for edge in chain.from_iterable(self._executor.iter_edges(clause.subject.step or clause.step))
            for triple in self.store.find_triples(relation=edge.relation, limit=limit)
        )
        return list(dict.fromkeys(islice(names, limit)))

    def retrieve_facts(self, question: str, limit: int = 5, entities: Iterable[str] = ()) -> list[Triple]:
        """Return up to `limit` facts for a prompt, the most relevant first. They need not answer `question`.

        The facts that answer it come first, then others about the entities that it names or describes.

        Args:
            entities: More names to retrieve facts about, such as those found in an image.
        """
        parse, entities = self.parse(question), list(entities)
        subjects = [*entities, *self._match_description(parse)[:limit]]
        parses = [parse, *(self._supply_subject(parse, name) for name in subjects)]
        facts = [fact for p in parses if p.has_subject for fact in self._executor.execute_parse(p).facts]
        question_stems = list_content_stems(question[:MAX_QUESTION_LENGTH])
        other_facts = []
        for entity in (*parse.entities, *map(self._linker.link_name, entities)):
            for relation, is_head in self.store.count_relations(entity.keys):
                head, tail = (entity.keys, None) if is_head else (None, entity.keys)
                for rank, fact in enumerate(self.store.find_triples(head, relation, tail, limit)):
                    overlap = len(question_stems & list_content_stems(" ".join(fact[:3])))
                    other_facts.append(((-overlap, rank, not is_head), fact))
        facts += [fact for _, fact in sorted(other_facts)]
        return list(dict.fromkeys(facts))[:limit]

    def _supply_subject(self, parse: Parse, name: str) -> Parse:
        """Make `name` the subject of each clause that refers to the image or has a description."""
        entities = (self._linker.link_name(name),)
        is_described = parse.kind == QuestionKind.IMAGE_ANSWER and parse.description is not None
        clauses = tuple(
            clause._replace(subject=replace(clause.subject, entities=entities))
            if is_described or not clause.subject.entities
            else clause
            for clause in parse.clauses
        )
        return replace(parse, clauses=clauses)

    def _match_description(self, parse: Parse) -> list[str]:
        """Return the subjects that share words with `parse.description`, the closest first."""
        if parse.kind != QuestionKind.IMAGE_ANSWER or not parse.description:
            return []
        stems = list_content_stems(parse.description)
        overlaps = {name: len(stems & list_content_stems(name)) for name in self.list_subjects(parse)}
        return sorted(filter(overlaps.get, overlaps), key=lambda name: -overlaps[name])


def list_content_stems(text: str) -> set[str]:
    return {stem_word(word) for word in normalize_name(text).split() if not is_in_class(word, "function")}


def load_knowledge(
    triples: PathLike,
    *,
    columns: ColumnsArgument = None,
    relations: PathLike | None = None,
    terminology: PathLike | None = None,
    encoder: str | None = DEFAULT_ENCODER,
    max_facts: int = MAX_FACTS,
) -> Knowledge:
    """Open a file or a directory of triples for questions.

    Args:
        columns: The columns of head, relation, tail and source, as a mapping or as "head=NAME,tail=NAME".
        relations: A YAML file with example questions for the graph's own relations.
        terminology: An .obo file, a directory of them, a UMLS release or a project, for aliases.
        encoder: The sentence encoder's Hub name or directory. None parses with n-grams alone.
        max_facts: The number of facts to which a long answer is cut.

    Raises:
        InputError: If a file cannot be read.
    """
    entries = None if relations is None else read_relations(Path(relations).expanduser())
    store = open_store(Path(triples), columns)
    aliases = None if terminology is None else build_alias_table(store, terminology)
    return Knowledge(store, SentenceEncoder(encoder) if encoder else None, aliases, entries, max_facts)

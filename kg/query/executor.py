"""Run a parse on the triple store. The cost depends on the entities' degrees, not on the graph's size."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import product
from statistics import fmean
from typing import NamedTuple

from ..triples.names import normalize_name, normalize_names
from ..triples.store import TripleStore
from ..triples.triple import Triple
from .answer import UNKNOWN, Direction, KnowledgeAnswer
from .catalog import Catalog
from .classifier import QuestionClassifier
from .parse import Clause, Parse
from .relations import ALIAS, ANY
from .tokens import Entity, Step, Token

MAX_INTERMEDIATE_ENTITIES = 500
MAX_LISTED_RELATIONS = 12
MAX_LIST_TAILS = 50
MAX_TYPED_RESULTS = 40
TYPE_SAMPLE_SIZE = 3
TYPE_MARGIN = 0.25
LIST_SEPARATOR_PATTERN = re.compile(r"[,;] ")


class Edge(NamedTuple):
    """A relation of the graph, and the side of it that the known entity is on."""

    relation: str
    is_head: bool


class Link(NamedTuple):
    """A triple that leads from the entity with `keys` to the one with the key `target`."""

    keys: tuple[str, ...]
    edge: Edge
    target: str


type Path = tuple[Link, ...]


class AbstentionError(Exception):
    """The graph does not answer the query. The message is the reason."""


class Executor:
    def __init__(
        self, store: TripleStore, catalog: Catalog, classifier: QuestionClassifier, max_facts: int
    ) -> None:
        self._store, self._catalog, self._classifier, self._max_facts = store, catalog, classifier, max_facts

    def execute_parse(self, parse: Parse, allowed_keys: Collection[str] | None = None) -> KnowledgeAnswer:
        """Answer `parse`, which must have clauses. `allowed_keys` restricts the results of a lookup."""
        try:
            if (target := parse.clauses[0].object) is not None:
                text, paths = self._check_clause(parse.clauses[0], target)
            else:
                text, paths = self._look_up_clauses(parse, allowed_keys)
        except AbstentionError as error:
            return KnowledgeAnswer(reason=str(error), query=parse.query)
        facts = tuple(map(self._get_triple, list_links(self._cut_paths(paths))))
        return KnowledgeAnswer(
            text, parse.confidence, facts, len(list_links(paths)), False, None, parse.query
        )

    def describe_entities(self, entities: Sequence[Entity]) -> str:
        """Return a sentence for each of `entities` that lists its relations."""
        sentences = []
        for entity in entities:
            counts = self._store.count_relations(entity.keys)
            names = [relation if is_head else f"{relation} (as the tail)" for relation, is_head in counts]
            if len(names) > MAX_LISTED_RELATIONS:
                names[MAX_LISTED_RELATIONS:] = [f"{len(names) - MAX_LISTED_RELATIONS} more"]
            sentences += [f" For {entity.name!r}, the graph has: {', '.join(names)}."] * bool(names)
        return "".join(sentences)

    def iter_edges(self, step: Step, keys: Sequence[str] | None = None) -> Iterator[list[Edge]]:
        """Yield the graph's edges for `step`, and then those for each of its fallbacks."""
        entry, is_forward = self._catalog.relations[step.relation].entry, step.direction == Direction.FORWARD
        alternatives = [(step.relation, is_forward), *((name, is_forward) for name in entry.fallbacks)]
        for name, starts_at_head in alternatives + [
            (name, not is_forward) for name in entry.inverse_fallbacks
        ]:
            edges = []
            for relation in self._catalog.graph_relations.get(name, ()):
                if relation.is_inverse is not None:
                    edges.append(Edge(relation.name, starts_at_head != relation.is_inverse))
                elif keys is None or self._has_type(keys, relation.name, name, starts_at_head):
                    edges += [Edge(relation.name, True), Edge(relation.name, False)]
            yield edges

    def _has_type(self, keys: Sequence[str], spelling: str, relation: str, is_head: bool) -> bool:
        """Return False if the entity's other triples or its name put it on the other side of `relation`.

        This orients a spelling such as "indication", which graphs use in both directions.
        """
        expected_type = self._catalog.relations[relation].get_type(is_head)
        if expected_type is None:
            return True
        counts = self._store.count_relations(keys)
        types = {
            self._catalog.relations[name].get_type(is_graph_head != graph_relation.is_inverse)
            for name, graph_relations in self._catalog.graph_relations.items()
            for graph_relation in graph_relations
            for is_graph_head in (True, False)
            if graph_relation.is_inverse is not None and (graph_relation.name, is_graph_head) in counts
        } - {None}
        if types:
            return expected_type in types
        neighbors = [
            triple.tail for triple in self._store.find_triples(keys, spelling, None, TYPE_SAMPLE_SIZE)
        ]
        neighbors += [
            triple.head for triple in self._store.find_triples(None, spelling, keys, TYPE_SAMPLE_SIZE)
        ]
        other_type = self._catalog.relations[relation].get_type(not is_head)
        if not neighbors:
            return True
        entity_margin, *neighbor_margins = (
            scores.get(expected_type, 0) - scores.get(other_type or "", 0)
            for scores in self._classifier.score_types([keys[0], *neighbors[:TYPE_SAMPLE_SIZE]])
        )
        return entity_margin > fmean(neighbor_margins) - TYPE_MARGIN

    def _follow_edges(self, keys: tuple[str, ...], edges: Sequence[Edge]) -> list[Link]:
        """Return a link for each target and relation. A triple that is stored both ways counts once."""
        links: dict[tuple[str, str], Link] = {}
        for edge in edges:
            if edge.is_head:
                targets = self._store.find_tail_keys(keys, edge.relation)
            else:
                targets = self._store.find_head_keys(edge.relation, keys)
            for target in targets:
                links.setdefault((edge.relation, target), Link(keys, edge, target))
        return list(links.values())

    def _follow_step(self, keys: tuple[str, ...], step: Step) -> list[Link]:
        keys = keys[:1] if step.relation == ALIAS else keys  # the other keys are the results
        for edges in self.iter_edges(step, keys):
            if links := self._filter_by_type(self._follow_edges(keys, edges), step):
                return links
        return []

    def _filter_by_type(self, links: list[Link], step: Step) -> list[Link]:
        """Drop the targets whose names are clearly of another type than the question asks for."""
        relation = self._catalog.relations[step.relation]
        is_typed = relation.cues or relation.get_type(step.direction == Direction.BACKWARD)
        if not links or step.result_type is None or is_typed or len(links) > MAX_TYPED_RESULTS:
            return links
        all_scores = self._classifier.score_types([link.target for link in links])
        return [
            link
            for link, scores in zip(links, all_scores, strict=True)
            if scores[step.result_type] > max(scores.values()) - TYPE_MARGIN
        ]

    def _resolve_entity(self, entity: Entity, step: Step | None) -> list[tuple[Path, tuple[str, ...]]]:
        """Return the keys of each entity that a mask stands for, with the path that leads to it."""
        if step is None:
            return [((), entity.keys)]
        links = self._follow_step(entity.keys, step)
        if len(links) > MAX_INTERMEDIATE_ENTITIES:
            raise AbstentionError(
                f"The first hop has {len(links):,} results, over {MAX_INTERMEDIATE_ENTITIES}."
            )
        return [((link,), (link.target,)) for link in links]

    def _look_up_clauses(self, parse: Parse, allowed_keys: Collection[str] | None) -> tuple[str, list[Path]]:
        entities = list(
            dict.fromkeys(entity for clause in parse.clauses for entity in clause.subject.entities)
        )
        self._validate_entities(entities)
        results: dict[str, list[Path]] = {}
        for clause in parse.clauses:
            for entity in clause.subject.entities:
                labels = [entity.name] * (len(entities) > 1) + [clause.step.relation] * (
                    len(parse.clauses) > 1
                )
                results.setdefault(", ".join(labels), []).extend(
                    (*path, link)
                    for path, keys in self._resolve_entity(entity, clause.subject.step)
                    for link in self._follow_step(keys, clause.step)
                    if allowed_keys is None or link.target in allowed_keys
                )
        if parse.is_intersection:
            results = {"": intersect_paths(list(results.values()), parse.relation == ANY)}
        paths = [path for label_paths in results.values() for path in label_paths]
        if not paths:
            raise AbstentionError(f"No triple matches the query.{self.describe_entities(entities)}")
        self._validate_conditions(parse, entities, paths)
        shown_paths = set(self._cut_paths(paths))
        parts = []
        for label, label_paths in results.items():
            names = dict.fromkeys(
                self._get_target_name(path[-1]) for path in label_paths if path in shown_paths
            )
            text = "; ".join(names) or ("..." if label_paths else UNKNOWN)
            parts.append(f"{label}: {text}" if label else text)
        return ". ".join(parts), paths

    def _check_clause(self, clause: Clause, target: Token) -> tuple[str, list[Path]]:
        """Answer "yes" if a triple states the relation, and "no" only if one states its opposite."""
        entry = self._catalog.relations[clause.step.relation].entry
        verdicts: dict[str, str | None] = {
            clause.step.relation: None if clause.step.relation == ANY else "yes"
        }
        verdicts |= dict.fromkeys(entry.opposites, "no") | dict.fromkeys(
            entry.related
        )  # None: name the relation
        parts, all_paths, has_unknown_pair = [], [], False
        for first, second in product(clause.subject.entities, target.entities):
            text = UNKNOWN
            for name, verdict in verdicts.items():
                step = Step(name, clause.step.direction)
                if paths := self._connect_entities(clause.subject, step, target, first, second):
                    text = verdict or "; ".join(dict.fromkeys(path[-1].edge.relation for path in paths))
                    all_paths += paths
                    break
            else:
                has_unknown_pair = True
            labels = [first.name] * (len(clause.subject.entities) > 1) + [second.name] * (
                len(target.entities) > 1
            )
            parts.append(f"{', '.join(labels)}: {text}" if labels else text)
        needs_all_pairs = not (clause.subject.is_disjunction or target.is_disjunction)
        if not all_paths or (needs_all_pairs and has_unknown_pair):
            self._validate_entities([*clause.subject.entities, *target.entities])
            description = self.describe_entities(clause.subject.entities)
            raise AbstentionError(f"No triple states this, which does not make it false.{description}")
        return ". ".join(parts), all_paths

    def _connect_entities(
        self, subject: Token, step: Step, target: Token, first: Entity, second: Entity
    ) -> list[Path]:
        paths: list[Path] = []
        for first_path, first_keys in self._resolve_entity(first, subject.step):
            for second_path, second_keys in self._resolve_entity(second, target.step):
                for edges in self.iter_edges(step, first_keys):
                    links = [
                        link for edge in edges for link in self._find_links(first_keys, edge, second_keys)
                    ]
                    if not links and not (subject.step or target.step):
                        links = [
                            link for edge in edges for link in self._find_list_links(first, edge, second)
                        ]
                    if links:
                        distinct_links = {link.edge.relation: link for link in reversed(links)}
                        paths += [(*first_path, *second_path, link) for link in distinct_links.values()]
                        break
        return paths

    def _find_links(self, keys: tuple[str, ...], edge: Edge, targets: tuple[str, ...]) -> list[Link]:
        links = (Link(keys, edge, target) for target in targets)
        return [link for link in links if self._find_triples(link)]

    def _find_list_links(self, first: Entity, edge: Edge, second: Entity) -> list[Link]:
        """Find a tail such as "cough, fever" that lists one of the entities, under the other."""
        head, tail = (first, second) if edge.is_head else (second, first)
        tail_keys = {*tail.keys, normalize_name(tail.name)}
        return [
            Link(head.keys, Edge(edge.relation, True), normalize_name(triple.tail))
            for triple in self._store.find_triples(head.keys, edge.relation, limit=MAX_LIST_TAILS)
            if len(items := LIST_SEPARATOR_PATTERN.split(triple.tail)) > 1
            and not tail_keys.isdisjoint(normalize_names(items))
        ]

    def _validate_conditions(self, parse: Parse, subjects: Sequence[Entity], paths: Sequence[Path]) -> None:
        """Abstain if the graph shows that a condition which is not considered changes the answer."""
        if not any(clause.not_considered for clause in parse.clauses):
            return
        targets = {path[-1].target for path in paths}
        for entity in parse.entities:  # "What treats X if Y fails?"
            if entity not in subjects and not targets.isdisjoint(entity.keys):
                raise AbstentionError(f"The query cannot express the role of {entity.name!r}.")
        relations = self._catalog.relations
        stems = frozenset().union(*(relations[clause.step.relation].term_stems for clause in parse.clauses))
        cited_relations = {link.edge.relation for link in list_links(paths)}
        for name, _ in self._store.count_relations(key for entity in subjects for key in entity.keys):
            is_other_relation = name not in cited_relations and name not in self._catalog.trained_relations
            if is_other_relation and name in relations and not stems.isdisjoint(relations[name].term_stems):
                raise AbstentionError(
                    f"The question may ask for {name!r}. Use that name, or drop the condition."
                )

    def _validate_entities(self, entities: Sequence[Entity]) -> None:
        if unknown_entity := next((entity for entity in entities if not entity.keys), None):
            raise AbstentionError(f"The graph has no entity named {unknown_entity.name!r}.")

    def _cut_paths(self, paths: Sequence[Path]) -> list[Path]:
        """Return the first paths that have at most `max_facts` triples together, and at least one path."""
        links: set[Link] = set()
        for index, path in enumerate(paths):
            links.update(path)
            if len(links) > self._max_facts and index:
                return list(paths[:index])
        return list(paths)

    def _find_triples(self, link: Link) -> list[Triple]:
        head, tail = (link.keys, (link.target,)) if link.edge.is_head else ((link.target,), link.keys)
        return self._store.find_triples(head, link.edge.relation, tail, limit=1)

    def _get_triple(self, link: Link) -> Triple:
        return self._find_triples(link)[0]

    def _get_target_name(self, link: Link) -> str:
        triple = self._get_triple(link)
        return triple.tail if link.edge.is_head else triple.head


def list_links(paths: Sequence[Path]) -> list[Link]:
    return list(dict.fromkeys(link for path in paths for link in path))


def intersect_paths(results: Sequence[Sequence[Path]], needs_same_edge: bool) -> list[Path]:
    """For each target that all `results` reach, return one path that joins a path of each."""
    indexes = [
        {(path[-1].target, path[-1].edge if needs_same_edge else None): path for path in paths}
        for paths in results
    ]
    shared_keys = [key for key in indexes[0] if all(key in index for index in indexes)]
    return [tuple(link for index in indexes for link in index[key]) for key in shared_keys]

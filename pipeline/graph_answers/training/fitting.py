"""Train graph answering on frozen features, after the VQA model, and fit its gate."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
from torch import Tensor

from ...data.answers import normalize_answer
from ...knowledge import QuestionKind, TripleStore, list_variants, normalize_name
from ...models.base import Candidate
from ...modules.text_encoder import TextEncoder
from ..answerer import IMAGE_KINDS, Graph, GraphAnswerer
from ..concepts import describe_concepts, find_concept_key
from ..config import GateState, GraphAnswerSettings, GraphAnswerState
from ..gate import GraphProposal, Route, compute_gate_features, fit_gate_state, has_same_items
from ..text import hash_question_form, list_stems, split_phrases
from .grounding import FeatureReader, create_presence_labels, ground_images, train_grounder
from .reasoning import filter_questions, train_reasoner

logger = logging.getLogger(__name__)

MAX_CONCEPTS = 512
MAX_CONCEPT_WORDS = 4
MAX_TAIL_TRIPLES = 20  # a tail with more heads identifies none of them
MIN_CONTRADICTION_PROBABILITY = 0.9


@dataclass(frozen=True)
class GraphInputs:
    settings: GraphAnswerSettings
    graph: Graph
    boxes: pl.DataFrame  # image, name, left, top, right, bottom; only those of training images are used


def train_graph_answerer(
    inputs: GraphInputs, rows: pl.DataFrame, read_features: FeatureReader, encoder: TextEncoder, seed: int
) -> GraphAnswerer:
    """Train the grounder and then the reasoner on the training `rows`."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    boxes = inputs.boxes.join(rows, on="image", how="semi", maintain_order="left")
    answerer = create_answerer(inputs, rows, boxes, read_features(rows["image"][:1].to_list(), None), encoder)
    if answerer.state.concepts:
        train_grounder(answerer, rows, boxes, read_features, rng)
        train_reasoner(answerer, rows, read_features, rng)
    forms = collect_network_forms(answerer.eval(), rows)
    answerer.state = answerer.state.model_copy(update={"network_forms": forms})
    report_contradictions(answerer, rows, read_features)
    return answerer


def create_answerer(
    inputs: GraphInputs, rows: pl.DataFrame, boxes: pl.DataFrame, features: Tensor, encoder: TextEncoder
) -> GraphAnswerer:
    """Build an untrained module. Its concepts are the answers that name a head, and the box labels."""
    store, answers = inputs.graph.store, rows["answer"].to_list()
    names = [
        phrase
        for phrase, _ in Counter(p for answer in answers for p in split_phrases(answer)).most_common()
        if len(phrase.split()) <= MAX_CONCEPT_WORDS
        and normalize_answer(phrase) not in ("yes", "no")
        and find_concept_key(store, phrase)
    ]
    names_by_stems: dict[tuple[str, ...], str] = {}
    for name in filter(list_stems, (*names, *boxes["name"])):
        names_by_stems.setdefault(list_stems(name), name)
    concepts = list(names_by_stems.values())[:MAX_CONCEPTS]
    spellings = {normalize_answer(answer): answer for answer in answers}
    state = GraphAnswerState(
        settings=inputs.settings,
        image_shape=(features.shape[1], features.shape[2]),
        concepts=concepts,
        yes_no=(spellings.get("yes", "yes"), spellings.get("no", "no")),
        **describe_concepts(store, concepts, link_concepts(store, concepts, rows, boxes), spellings),
    )
    answerer = GraphAnswerer(state, encoder).to(features.device)
    answerer.set_graph(inputs.graph)
    return answerer


def link_concepts(
    store: TripleStore, concepts: Sequence[str], rows: pl.DataFrame, boxes: pl.DataFrame
) -> dict[str, str]:
    """Return a head for each concept that names none, such as "Pulmonary Nodules" for "Nodule".

    The head must end in the concept's last word, and have a tail that is an answer about one of its images.
    """
    images = rows["image"].unique().sort()
    labels, links = create_presence_labels(concepts, images.to_list(), rows, boxes).bool(), {}
    for concept, is_present in zip(concepts, labels.T, strict=True):
        if find_concept_key(store, concept):
            continue
        last_words = set(map(list_stems, list_variants(normalize_name(concept).split()[-1])))
        answers = rows.filter(pl.col("image").is_in(images.filter(is_present.tolist()).implode()))["answer"]
        counts = Counter(
            triple.head
            for key in dict.fromkeys(map(normalize_name, answers))
            if len(triples := store.find_triples(tail=key, limit=MAX_TAIL_TRIPLES)) < MAX_TAIL_TRIPLES
            for triple in triples
            if list_stems(triple.head)[-1:] in last_words
        )
        if counts:
            links[concept] = counts.most_common(1)[0][0]
    return links


def collect_network_forms(answerer: GraphAnswerer, rows: pl.DataFrame) -> list[int]:
    """Return the forms of the image routes' questions, and of named ones that the graph mostly misses."""
    votes: dict[int, int] = defaultdict(int)
    rows = filter_questions(answerer, rows, QuestionKind.KNOWLEDGE, *IMAGE_KINDS)
    for question, answer in rows.select("question", "answer").iter_rows():
        parse = answerer.parse_question(question)
        result = answerer.knowledge.execute(parse)
        is_correct = not result.abstained and has_same_items(result.answer, answer)
        votes[hash_question_form(question, parse)] += 1 if is_correct else -1
    return sorted(form for form, vote in votes.items() if vote < 0)


@torch.no_grad()
def iter_proposals(
    answerer: GraphAnswerer, rows: pl.DataFrame, read_features: FeatureReader
) -> Iterator[tuple[int, GraphProposal]]:
    """Yield the index of each of `rows` for which an image route has an answer, and that answer."""
    rows = filter_questions(answerer, rows.with_row_index(), *IMAGE_KINDS)
    if rows.height and answerer.state.concepts:
        concepts = ground_images(answerer, rows["image"].to_list(), read_features)
        for index, question, image_concepts in zip(rows["index"], rows["question"], concepts, strict=True):
            if not (proposal := answerer.propose_answer(question, image_concepts)).result.abstained:
                yield index, proposal


def fit_gate(
    answerer: GraphAnswerer,
    rows: pl.DataFrame,
    network_answers: Sequence[Candidate],
    read_features: FeatureReader,
) -> GateState:
    """Fit the gate on validation `rows`. The network and the grounder have overfitted the training rows."""
    features, is_correct = [], []
    for index, proposal in iter_proposals(answerer, rows, read_features):
        features.append(compute_gate_features(proposal, network_answers[index], answerer.state.learned_facts))
        is_correct.append(any(has_same_items(proposal.result.answer, a) for a in rows["answers"][index]))
    return fit_gate_state(features, is_correct)


def report_contradictions(answerer: GraphAnswerer, rows: pl.DataFrame, read_features: FeatureReader) -> None:
    """Log each row whose answer differs from the triples of its named or confidently grounded entity."""
    results = {
        index: answerer.knowledge.execute(parse)
        for index, parse in enumerate(map(answerer.parse_question, rows["question"]))
        if parse.kind == QuestionKind.KNOWLEDGE and not parse.may_be_visual
    }
    for index, proposal in iter_proposals(answerer, rows, read_features):
        if proposal.route == Route.SUBJECT and proposal.probability > MIN_CONTRADICTION_PROBABILITY:
            results[index] = proposal.result
    for index, result in sorted(results.items()):
        texts = (result.answer, *(fact.tail for fact in result.facts))
        if result.facts and not any(has_same_items(text, rows["answer"][index]) for text in texts):
            id_, fact = rows["id"][index], tuple(result.facts[0][:3])
            logger.warning("The answer of training row %r may contradict the triple %r", id_, fact)

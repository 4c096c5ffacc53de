"""Train graph answering on frozen features, after the VQA model, and fit its gate."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl
import torch
import torch.nn.functional as F
from torch import Tensor

from ...data.answers import normalize_answer
from ...data.triples import Triple
from ...models.base import Candidate
from ...modules.lbfgs import minimize_loss
from ...modules.text_encoder import TextEncoder
from ..answerer import GraphAnswerer
from ..config import GraphAnswerSettings, GraphAnswerState
from ..embedder import encode_sentences
from ..gate import FUSION_PRIOR, GATE_PRIOR, GraphProposal, score_tails
from ..index import TripleIndex, get_entity_key, split_phrases
from ..knowledge_base import describe_relations, list_head_texts
from ..reasoner import Route
from ..vocabulary import find_uncited_stems
from .grounding import FeatureReader, ground_images, train_grounder
from .reasoning import match_answers, train_reasoner

logger = logging.getLogger(__name__)

MIN_CONCEPT_SIMILARITY = 0.6  # of an answer to the name of a head, for it to be a visual concept
MAX_CONCEPTS = 512
MAX_CONCEPT_WORDS = 4
MIN_CONTRADICTION_PROBABILITY = 0.9
BATCH_SIZE = 64


@dataclass(frozen=True)
class GraphInputs:
    settings: GraphAnswerSettings
    triples: list[Triple]
    boxes: pl.DataFrame  # image, name, left, top, right, bottom; only those of training images are used


def train_graph_answerer(
    inputs: GraphInputs, rows: pl.DataFrame, read_features: FeatureReader, encoder: TextEncoder, seed: int
) -> GraphAnswerer:
    """Train the grounder and then the reasoner on the training `rows`."""
    torch.manual_seed(seed)
    rng, boxes = (
        np.random.default_rng(seed),
        inputs.boxes.join(rows, on="image", how="semi", maintain_order="left"),
    )
    answerer = create_answerer(inputs, rows, boxes, read_features(rows["image"][:1].to_list(), None), encoder)
    if answerer.state.concepts:
        train_grounder(answerer, rows, boxes, read_features, rng)
    train_reasoner(answerer, rows, read_features, rng)
    question_stems = collect_question_stems(answerer.eval(), rows, read_features)
    answerer.state = answerer.state.model_copy(update={"question_stems": question_stems})
    answerer.set_triples()
    for id_, fact in find_contradictions(answerer, rows, read_features).items():
        logger.warning("The answer of training row %r may contradict the triple %r", id_, tuple(fact[:3]))
    return answerer


def create_answerer(
    inputs: GraphInputs, rows: pl.DataFrame, boxes: pl.DataFrame, features: Tensor, encoder: TextEncoder
) -> GraphAnswerer:
    """Build an untrained module. Its concepts are the box labels and the answers similar to a head."""
    encoder.to(features.device)
    index, answers = TripleIndex(inputs.triples), rows["answer"].to_list()
    is_attribute = {
        answer: (key := get_entity_key(answer)) in index.by_tail and key not in index.by_head
        for answer in set(answers)
    }
    counts = Counter(
        phrase for answer in answers if not is_attribute[answer] for phrase in split_phrases(answer)
    )
    phrases = [
        phrase
        for phrase, _ in counts.most_common()
        if len(phrase.split()) <= MAX_CONCEPT_WORDS and normalize_answer(phrase) not in ("yes", "no")
    ]
    head_texts = list(dict.fromkeys(list_head_texts(index)))
    relation_texts = chain.from_iterable(chain(*describe_relations(inputs.triples).values()))
    texts = list(dict.fromkeys([*head_texts, *relation_texts]))
    embeddings = encode_sentences(encoder, texts)
    similarities = encode_sentences(encoder, phrases) @ embeddings[: len(head_texts)].T
    names = [
        phrase
        for phrase, row in zip(phrases, similarities, strict=True)
        if (row > MIN_CONCEPT_SIMILARITY).any()
    ]
    concepts: dict[tuple[str, ...], str] = {}
    for name in filter(get_entity_key, (*names, *boxes["name"])):
        concepts.setdefault(get_entity_key(name), name)
    spellings = {normalize_answer(answer): answer for answer in answers}
    state = GraphAnswerState(
        settings=inputs.settings,
        image_shape=(features.shape[1], features.shape[2]),
        concepts=list(concepts.values())[:MAX_CONCEPTS],
        yes_no=(spellings.get("yes", "yes"), spellings.get("no", "no")),
        triples=list(inputs.triples),
        known_tails=sorted(spellings.keys() & {normalize_answer(triple.tail) for triple in inputs.triples}),
        embedded_texts=texts,
    )
    answerer = GraphAnswerer(state, encoder).to(features.device)
    answerer.embedder.table.copy_(embeddings)
    answerer.set_triples()
    return answerer


@torch.no_grad()
def collect_question_stems(
    answerer: GraphAnswerer, rows: pl.DataFrame, read_features: FeatureReader
) -> dict[str, list[str]]:
    """Return the uncited stems of the `rows` that an image route answers correctly, by relation."""
    questions = rows["question"].unique().sort()
    features = answerer.knowledge.encode_questions(questions.to_list())[0]
    is_image_route = answerer.reasoner.compute_route_log_probs(features).argmax(1) > Route.NAMED
    rows = rows.filter(pl.col("question").is_in(questions.filter(is_image_route.tolist()).implode()))
    proposals = iter_proposals(answerer, rows, [[]] * rows.height, read_features)
    stems: dict[str, set[str]] = defaultdict(set)
    for question, answer, proposal in zip(rows["question"], rows["answer"], proposals, strict=True):
        if proposal and normalize_answer(proposal.answer) == normalize_answer(answer):
            relation = proposal.facts[0].relation.casefold()
            stems[relation] |= find_uncited_stems(question, proposal)
    return {relation: sorted(stems[relation]) for relation in sorted(stems)}


@torch.no_grad()
def fit_gate(
    answerer: GraphAnswerer,
    rows: pl.DataFrame,
    candidates: Sequence[list[Candidate]],
    read_features: FeatureReader,
) -> None:
    """Fit the fusion and gate weights on validation `rows` and the model's `candidates`.

    Training rows are unsuitable, because the model has overfitted them.
    """
    if not answerer.knowledge.visual_triples:
        return
    features = answerer.knowledge.encode_questions(rows["question"].to_list())[0]
    concepts = ground_images(answerer, rows["image"].to_list(), read_features)
    scores = answerer.reasoner(features, concepts, answerer.knowledge.visual_graph)
    references = [set(map(normalize_answer, answers)) for answers in rows["answers"]]
    is_tail = match_answers(
        rows["answers"].to_list(), [t.tail for t in answerer.knowledge.visual_triples]
    ).to(answerer.device)
    indices = (
        ((answerer.reasoner.compute_route_log_probs(features).argmax(1) == Route.TAIL) & is_tail.any(1))
        .nonzero()[:, 0]
        .tolist()
    )
    if indices:
        evidence = torch.stack([answerer.gate.get_model_evidence(candidates[index]) for index in indices])
        fusion_prior = torch.tensor(FUSION_PRIOR, device=answerer.device)

        def compute_fusion_loss(weights: Tensor) -> Tensor:
            probabilities = score_tails(scores.tail_log_probs[indices], evidence, weights).exp()
            likelihoods = (probabilities * is_tail[indices]).sum(1) + 0.01  # bounds the effect of an outlier
            return (weights - fusion_prior).square().sum() / 2 - likelihoods.log().sum()

        answerer.gate.fusion_weights.copy_(minimize_loss(compute_fusion_loss, fusion_prior))

    inputs, targets = [], []
    proposals = iter_proposals(answerer, rows, candidates, read_features)
    for proposal, (best_candidate, *_), answers in zip(proposals, candidates, references, strict=True):
        if proposal and proposal.route != Route.NAMED:
            is_correct = normalize_answer(proposal.answer) in answers
            if is_correct != (normalize_answer(best_candidate.answer) in answers):
                inputs.append(answerer.gate.get_features(proposal, best_candidate))
                targets.append(float(is_correct))
    if inputs:
        gate_prior = torch.tensor(GATE_PRIOR)

        def compute_gate_loss(weights: Tensor) -> Tensor:
            loss = F.binary_cross_entropy_with_logits(
                torch.stack(inputs) @ weights, torch.tensor(targets), reduction="sum"
            )
            return loss + (weights - gate_prior).square().sum() / 2

        answerer.gate.gate_weights.copy_(minimize_loss(compute_gate_loss, gate_prior))


def iter_proposals(
    answerer: GraphAnswerer,
    rows: pl.DataFrame,
    candidates: Sequence[list[Candidate]],
    read_features: FeatureReader,
) -> Iterator[GraphProposal | None]:
    for start in range(0, rows.height, BATCH_SIZE):
        chunk = rows.slice(start, BATCH_SIZE)
        features = read_features(chunk["image"].to_list(), None)
        indices = torch.arange(chunk.height, device=features.device)
        yield from answerer(
            chunk["question"].to_list(), features, indices, candidates[start : start + BATCH_SIZE]
        )


@torch.no_grad()
def find_contradictions(
    answerer: GraphAnswerer, rows: pl.DataFrame, read_features: FeatureReader
) -> dict[str, Triple]:
    """Map the id of each row whose answer differs from the tail of its matched triple to that triple."""
    knowledge, questions = answerer.knowledge, rows["question"].unique().sort().to_list()
    features, matches = knowledge.encode_questions(questions)
    routes = answerer.reasoner.compute_route_log_probs(features).argmax(1).tolist()
    tails = {
        (triple.relation.casefold(), normalize_answer(triple.tail)) for triple in knowledge.index.triples
    }
    entries, contradictions = dict(zip(questions, zip(routes, matches, strict=True), strict=True)), {}
    # The router learns to avoid the graph where answers contradict it, so a named head counts on any route.
    for id_, question, answer in rows.select("id", "question", "answer").iter_rows():
        (route, match), answer = entries[question], normalize_answer(answer)
        if match and route <= Route.NAMED and match.probability > MIN_CONTRADICTION_PROBABILITY:
            asks_for_tail = route == Route.NAMED or (match.facts[0].relation.casefold(), answer) in tails
            names = (match.answer, *(name for fact in match.facts for name in (fact.head, fact.tail)))
            if asks_for_tail and answer not in map(normalize_answer, names):
                contradictions[id_] = match.facts[0]
    rows = rows.filter(pl.Series([entries[question][0] == Route.TAIL for question in rows["question"]]))
    proposals = iter_proposals(answerer, rows, [[]] * rows.height, read_features)
    for id_, answer, proposal in zip(rows["id"], rows["answer"], proposals, strict=True):
        is_confident = proposal and proposal.probability > MIN_CONTRADICTION_PROBABILITY
        if proposal and is_confident and normalize_answer(answer) != normalize_answer(proposal.answer):
            contradictions[id_] = proposal.facts[0]
    return contradictions

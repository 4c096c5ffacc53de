"""Train the graph reasoner from answers alone, with no annotated triple."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl
import torch
import torch.nn.functional as F
from torch import Tensor

from ...data.answers import normalize_answer
from ...training.config import TrainingConfig
from ...training.optimizer import run_steps
from ..answerer import GraphAnswerer
from ..index import split_phrases
from ..reasoner import QuestionFeatures, Route
from ..templates import FACT_TEMPLATES, IMAGE_TEMPLATES, RELATION_TEMPLATES, format_question
from .grounding import FeatureReader, ground_images

# Set for SLAKE and MiniLM, on validation questions only.
REASONING_CONFIG = TrainingConfig(steps=1, batch_size=64, learning_rate=1e-3, weight_decay=0.1)
ROUTER_CONFIG = TrainingConfig(steps=1, batch_size=128, learning_rate=5e-3, weight_decay=0.1)
MODEL_ROUTE_BONUS = 1.2  # a graph route must predict answers better than their frequencies do
MIN_LIKELIHOOD = 0.02  # of a route, relative to the answer's frequency
MAX_TEMPLATE_RELATIONS = 32


def create_template_features(answerer: GraphAnswerer) -> tuple[QuestionFeatures, Tensor]:
    """Return generic questions about a named entity, and the route of each."""
    counts = Counter(answerer.knowledge.index.relation_indices).most_common(MAX_TEMPLATE_RELATIONS)
    relations = [answerer.knowledge.index.relations[index] for index, _ in counts]
    templates = (*RELATION_TEMPLATES[:-1], *FACT_TEMPLATES)
    fact_questions = sorted(
        {format_question(template, relation) for template in templates for relation in relations}
    )
    # Repeated, so that both routes have a similar weight.
    image_questions = list(map(format_question, IMAGE_TEMPLATES)) * (
        1 + len(fact_questions) // (4 * len(IMAGE_TEMPLATES))
    )
    embeddings = answerer.embedder(fact_questions + image_questions)
    is_tail_or_concept = torch.rand(len(embeddings), 2) < 0.5
    is_tail_or_concept[: len(fact_questions), 1] &= torch.rand(len(fact_questions)) < 0.4
    flags = F.pad(is_tail_or_concept.float(), (1, 0), value=1).to(answerer.device)
    similarities = (embeddings @ answerer.knowledge.relation_embeddings.T).amax(1)
    routes = [Route.NAMED] * len(fact_questions) + [Route.MODEL] * len(image_questions)
    features = QuestionFeatures(embeddings, embeddings, flags, similarities, torch.rand_like(flags[:, :1]))
    return features, torch.tensor(routes, device=answerer.device)


def train_reasoner(
    answerer: GraphAnswerer, rows: pl.DataFrame, read_features: FeatureReader, rng: np.random.Generator
) -> None:
    """Maximize the likelihood of each answer, marginalized over routes and triples. Then train the router.

    The router's target for a question is the posterior of the routes, given the answers of all its rows.
    """
    reasoner, device, step_count = answerer.reasoner, answerer.device, answerer.state.settings.reasoning_steps
    question_to_row = {question: row for row, question in enumerate(rows["question"].unique().sort())}
    question_features, entity_matches = answerer.knowledge.encode_questions(list(question_to_row))
    question_rows = torch.tensor([question_to_row[question] for question in rows["question"]], device=device)
    answers = [normalize_answer(answer) for answer in rows["answer"]]
    named_answers = [
        entity_match and normalize_answer(entity_match.answer) for entity_match in entity_matches
    ]
    type_counts, answer_counts = Counter(rows["answer_type"]), Counter(answers)
    likelihoods = torch.zeros(rows.height, len(Route), device=device)
    likelihoods[:, : Route.TAIL] = torch.tensor(
        [
            (
                MODEL_ROUTE_BONUS * answer_counts[answer] / type_counts[answer_type],
                named_answers[row] == answer,
            )
            for answer, answer_type, row in zip(
                answers, rows["answer_type"], question_rows.tolist(), strict=True
            )
        ]
    )
    if answerer.knowledge.visual_triples:
        graph = answerer.knowledge.visual_graph
        concepts = ground_images(answerer, rows["image"].to_list(), read_features)
        whole_answers, answer_phrases = (
            [[answer] for answer in answers],
            list(map(split_phrases, rows["answer"])),
        )
        is_concept = match_answers(
            answer_phrases, answerer.get_concept_answers(reasoner.compute_links(graph))
        ).to(device)
        is_yes_no = match_answers(whole_answers, ["yes", "no"]).to(device)
        # An answer that is itself visible, such as an organ's name, is no evidence for following a triple.
        is_tail = match_answers(
            whole_answers, [triple.tail for triple in answerer.knowledge.visual_triples]
        ).to(device)
        is_tail &= ~match_answers(whole_answers, answerer.state.concepts).any(1, keepdim=True).to(device)

        def compute_likelihoods(indices: Tensor) -> Tensor:
            scores = reasoner(question_features.select_rows(question_rows[indices]), concepts[indices], graph)
            yes_probabilities, heads = (
                scores.yes_probabilities,
                F.normalize(scores.concept_scores, p=1, dim=1, eps=0.1),
            )
            columns = (
                (scores.tail_log_probs.exp() * is_tail[indices]).sum(1),
                scores.applicability * (heads * is_concept[indices]).sum(1),
                scores.applicability
                * (torch.stack([yes_probabilities, 1 - yes_probabilities], 1) * is_yes_no[indices]).sum(1),
            )
            return torch.stack(columns, dim=1)

        if len(tail_rows := is_tail.any(1).nonzero()[:, 0]):

            def compute_tail_loss() -> Tensor:
                indices = tail_rows[rng.integers(len(tail_rows), size=REASONING_CONFIG.batch_size)]
                return -(compute_likelihoods(indices)[:, 0] + 1e-3).log().mean()

            run_steps(reasoner, REASONING_CONFIG, step_count, compute_tail_loss)
        with torch.no_grad():
            chunks = torch.arange(rows.height, device=device).split(1024)
            likelihoods[:, Route.TAIL :] = torch.cat(list(map(compute_likelihoods, chunks)))

    log_likelihoods = likelihoods.clamp(min=MIN_LIKELIHOOD * likelihoods[:, :1]).log()
    targets = (
        likelihoods.new_zeros(len(entity_matches), len(Route))
        .index_add_(0, question_rows, log_likelihoods)
        .softmax(1)
    )
    template_features, template_routes = create_template_features(answerer)

    def compute_router_loss() -> Tensor:
        questions, templates = (
            torch.from_numpy(rng.integers(sample_count, size=ROUTER_CONFIG.batch_size)).to(device)
            for sample_count in (len(targets), len(template_routes))
        )
        log_probs = reasoner.compute_route_log_probs(question_features.select_rows(questions))
        template_log_probs = reasoner.compute_route_log_probs(template_features.select_rows(templates))
        return (
            F.cross_entropy(log_probs, targets[questions])
            + F.nll_loss(template_log_probs, template_routes[templates]) / 2
        )

    run_steps(reasoner, ROUTER_CONFIG, step_count, compute_router_loss)


def match_answers(answers: Sequence[Sequence[str]], options: Sequence[str]) -> Tensor:
    """Return a boolean matrix of whether any of a row's `answers` equals each of `options`."""
    columns = defaultdict(list)
    for column, option in enumerate(options):
        columns[normalize_answer(option)].append(column)
    matches = torch.zeros(len(answers), len(options), dtype=torch.bool)
    for row, texts in zip(matches, answers, strict=True):
        row[[column for text in texts for column in columns.get(normalize_answer(text), ())]] = True
    return matches

"""Answers, citations and maps of a saved model with graph answering."""

import numpy as np
import pytest

from pipeline import load
from pipeline.data.triples import Triple
from pipeline.errors import InputError
from pipeline.graph_answers.gate import GraphProposal
from pipeline.graph_answers.reasoner import Route
from pipeline.graph_answers.vocabulary import QuestionVocabulary
from pipeline.postprocessing.predictor import Predictor
from tests.pipeline.graph_answers.helpers import (
    GRID_SIZE,
    HELD_OUT_TAIL,
    LESIONS,
    TRIPLES,
    SyntheticCache,
    get_triple,
    predict_answer,
)

IMAGE = "Cyst/6/test"
NAMED_QUESTION = "What is the treatment of gout?"
IMAGE_QUESTION = "What is the treatment of this lesion?"
MODEL_QUESTION = "Is the tumor visible in this image?"
CITED_TRIPLES = {
    NAMED_QUESTION: get_triple("Gout", "treatment"),
    IMAGE_QUESTION: get_triple("Cyst", "treatment"),
}
PIXELS = np.random.default_rng(0).integers(256, size=(40, 48, 3), dtype=np.uint8)


@pytest.fixture
def set_triples(predictor):
    """Return a function that replaces the triples of the shared `predictor` for one test."""
    yield predictor.graph_answerer.set_triples
    predictor.graph_answerer.set_triples()


@pytest.mark.parametrize("relation", ["treatment", "symptom"])
@pytest.mark.parametrize("head", ["Gout", "Tumor"])
def test_named_head_is_answered_and_cited(predictor, head, relation):
    answer = predict_answer(predictor, IMAGE, f"What is the {relation} of {head.lower()}?")
    triple = get_triple(head, relation)
    assert (answer.answer, answer.facts) == (triple.tail, (triple,))
    assert answer.network_answer != answer.answer


def test_named_tail_is_answered_with_head(predictor):
    answer = predict_answer(predictor, IMAGE, "What has colchicine as its treatment?")
    assert (answer.answer, answer.facts) == ("Gout", (get_triple("Gout", "treatment"),))


def test_held_out_tail_is_answered_from_image(predictor):
    assert HELD_OUT_TAIL not in predictor.graph_answerer.state.known_tails
    for name in LESIONS:
        answer = predict_answer(predictor, f"{name}/9/test", IMAGE_QUESTION)
        assert (answer.answer, answer.facts) == (LESIONS[name]["treatment"], (get_triple(name, "treatment"),))


@pytest.mark.parametrize(
    "question",
    [
        "What is the treatment of scurvy?",
        "What is the treatment of this scurvy lesion?",
        "What symptom does scurvy cause?",
        "What is the treatment of pseudo gout?",
        "What is the treatment of gout nephropathy?",
    ],
)
def test_entity_without_triples_has_no_citation_or_confidence(predictor, question):
    answer = predict_answer(predictor, IMAGE, question)
    assert (answer.answer, answer.facts, answer.confidence) == (answer.network_answer, (), None)


@pytest.mark.parametrize("route", [Route.TAIL, Route.HEAD, Route.EXISTS])
def test_image_route_cannot_cite_other_head_than_named(predictor, route):
    vocabulary, question = predictor.graph_answerer.vocabulary, "What is the treatment of the tumor here?"
    proposals = [GraphProposal(route, "", 1, (get_triple(head, "treatment"),)) for head in ("Tumor", "Cyst")]
    assert [vocabulary.accepts_proposal(question, proposal) for proposal in proposals] == [True, False]


def test_reverse_route_requires_words_of_cited_tail(predictor):
    accepts_proposal = predictor.graph_answerer.vocabulary.accepts_proposal
    proposal = GraphProposal(Route.HEAD, "Tumor", 1, (get_triple("Tumor", "symptom"),))
    assert accepts_proposal("Which lesion has weight loss as its symptom?", proposal)
    assert not accepts_proposal("Which lesion has hearing loss as its symptom?", proposal)


def test_entity_in_training_question_is_accepted_only_for_its_relation(predictor):
    vocabulary = QuestionVocabulary(predictor.graph_answerer.knowledge, {"symptom": ["near", "tumor"]})

    def accepts_question(template, relation):
        proposal = GraphProposal(Route.TAIL, "", 1, (get_triple("Cyst", relation),))
        return vocabulary.accepts_proposal(template.format(relation), proposal)

    assert accepts_question("What is the {} of the lesion near the tumor?", "symptom")
    assert accepts_question("What is the {} of the lesion near it?", "treatment")
    assert not accepts_question("What is the {} of the tumor?", "treatment")


def test_model_answer_has_no_facts(predictor):
    answer = predict_answer(predictor, IMAGE, MODEL_QUESTION)
    assert (answer.answer, answer.facts) == (answer.network_answer, ())


@pytest.mark.parametrize(("name", "cell"), list(zip(LESIONS, [1, 7, 8, 14], strict=True)))
def test_map_peak_is_in_entity_box(predictor, name, cell):
    features = SyntheticCache().read_features([f"{name}/{cell}/test"])
    entity_map = predictor.graph_answerer.locate_entity(features, name)
    peak_cell = divmod(int(entity_map.argmax()), len(entity_map))
    assert tuple(index * GRID_SIZE // len(entity_map) for index in peak_cell) == divmod(cell, GRID_SIZE)
    assert entity_map.max() == 1


@pytest.mark.parametrize("question", CITED_TRIPLES)
def test_edited_triple_changes_answer(predictor, set_triples, question):
    edited_triple = CITED_TRIPLES[question]._replace(tail="bed rest", source="edits.csv")
    set_triples([edited_triple if triple == CITED_TRIPLES[question] else triple for triple in TRIPLES])
    answer = predict_answer(predictor, IMAGE, question)
    assert (answer.answer, answer.facts) == ("bed rest", (edited_triple,))


@pytest.mark.parametrize("question", CITED_TRIPLES)
def test_deleted_triple_removes_answer_and_citation(predictor, set_triples, question):
    fact = CITED_TRIPLES[question]
    assert predict_answer(predictor, IMAGE, question).facts == (fact,)
    set_triples([triple for triple in TRIPLES if triple != fact])
    answer = predict_answer(predictor, IMAGE, question)
    assert answer.answer != fact.tail and not answer.facts


@pytest.mark.parametrize(
    "triple",
    [
        Triple("Scurvy", "treatment", "vitamin C", "new entity"),
        Triple("Gout", "differential diagnosis", "arthritis", "new relation"),
        Triple("Цинга", "treatment", "витамин", "Cyrillic"),
        Triple("İleus", "treatment", "fasting", "case folding adds a combining mark"),
    ],
    ids=lambda triple: triple.source,
)
def test_added_triple_is_answered_without_training(predictor, set_triples, triple):
    set_triples([*TRIPLES, triple])
    answer = predict_answer(predictor, IMAGE, f"What is the {triple.relation} of {triple.head}?")
    assert (answer.answer, answer.facts) == (triple.tail, (triple,))


def test_unrelated_triples_replace_all_saved_ones(predictor, set_triples):
    triple = Triple("Paris", "country", "France", "cities.csv")
    set_triples([triple])
    assert predict_answer(predictor, IMAGE, "What is the country of Paris?").facts == (triple,)
    for question in CITED_TRIPLES:
        assert set(predict_answer(predictor, IMAGE, question).facts) <= {triple}


@pytest.mark.parametrize("triple", [Triple("+", "treatment", "rest", ""), Triple("Gout", "symptom", "-", "")])
def test_entity_without_letters_matches_no_question(predictor, set_triples, triple):
    set_triples([*TRIPLES, triple])
    graph_knowledge = predictor.graph_answerer.knowledge
    features, matches = graph_knowledge.encode_questions([f"What is the {triple.relation} of scurvy?", "???"])
    assert matches == [None, None] and not features.mention_flags.any()
    assert "+" not in {triple.head for triple in graph_knowledge.visual_triples}


@pytest.mark.parametrize("question", ["???", "5", "这是什么病？"])
def test_question_without_latin_letters_is_answered(predictor, question):
    answer = predict_answer(predictor, IMAGE, question)
    assert answer.answer and (answer.confidence is None or 0 < answer.confidence < 1)


@pytest.mark.parametrize("question", [*CITED_TRIPLES, MODEL_QUESTION])
def test_runner_up_count_does_not_change_answer(predictor, question):
    answers = [
        predict_answer(predictor, IMAGE, question, runner_up_count=runner_up_count)
        for runner_up_count in (0, 3, 8)
    ]
    assert len({(answer.answer, answer.confidence, answer.facts) for answer in answers}) == 1
    assert [bool(answer.runners_up) for answer in answers] == [False, True, True]


def test_multiple_choice_answer_is_a_choice(predictor):
    answer = predict_answer(predictor, IMAGE, NAMED_QUESTION, choices=["Surgery", "Colchicine."])
    assert (answer.answer, answer.facts) == ("Colchicine.", (CITED_TRIPLES[NAMED_QUESTION],))
    answer = predict_answer(predictor, IMAGE, NAMED_QUESTION, choices=["Surgery", "Rest"])
    assert answer.answer == "" and not answer.facts  # the classifier has neither choice in its vocabulary


def test_explain_maps_cited_head_of_triples_file(graph_model_directory, tmp_path):
    (tmp_path / "edits.csv").write_text("Gout,treatment,bed rest\n")
    pipeline = load(graph_model_directory, triples=tmp_path / "edits.csv")
    explanation = pipeline.explain(PIXELS, NAMED_QUESTION)
    assert explanation.answer.facts == (("Gout", "treatment", "bed rest", "edits.csv"),)
    assert explanation.entity == "Gout" and explanation.entity_picture
    np.testing.assert_array_equal(explanation.entity_map, pipeline.locate(PIXELS, "Gout"))
    assert pipeline.explain(PIXELS, MODEL_QUESTION).entity_map is None


def test_triples_and_locate_require_graph_answers(model_factory, tmp_path):
    model = model_factory.create_model("baseline")
    Predictor(model, model.create_collator()).save_pretrained(tmp_path / "model")
    (tmp_path / "edits.csv").write_text("Gout,treatment,bed rest\n")
    with pytest.raises(InputError, match="without `graph_answers`, so it cannot use triples"):
        load(tmp_path / "model", triples=tmp_path / "edits.csv")
    with pytest.raises(InputError, match="without `graph_answers`, so it cannot locate"):
        load(tmp_path / "model").locate(PIXELS, "Gout")


def test_cuda_answers_equal_cpu_answers(graph_model_directory, cuda_device):
    predictors = [Predictor.from_pretrained(graph_model_directory, device) for device in ("cpu", cuda_device)]
    assert predictors[1].graph_answerer.device == cuda_device
    for question in [*CITED_TRIPLES, MODEL_QUESTION]:
        expected, answer = (predict_answer(predictor, IMAGE, question) for predictor in predictors)
        assert (answer.answer, answer.facts) == (expected.answer, expected.facts)
        assert answer.confidence == pytest.approx(expected.confidence, abs=0.01)

"""Answers, citations and maps of a saved model with graph answering."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from pipeline import load
from pipeline.errors import InputError
from pipeline.graph_answers.answerer import Graph
from pipeline.knowledge import Triple, TripleStore
from pipeline.postprocessing.predictor import Predictor
from tests.pipeline.graph_answers.helpers import (
    GRID_SIZE,
    HELD_OUT_TAIL,
    LESIONS,
    TRIPLES,
    SyntheticCache,
    create_split,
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
FUNCTIONS = {
    head: Triple(head, "function", tail, "facts.csv")
    for head, tail in {"Cyst": "store fluid, absorb water", "Tumor": "absorb sugar"}.items()
}
PIXELS = np.random.default_rng(0).integers(256, size=(40, 48, 3), dtype=np.uint8)


@pytest.fixture
def set_triples(predictor):
    """Return a function that replaces the triples of the shared `predictor` for one test."""
    answerer, graph = predictor.graph_answerer, predictor.graph_answerer.graph
    yield lambda triples: answerer.set_graph(Graph(TripleStore.from_triples(triples), is_replacement=True))
    answerer.set_graph(graph)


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
    assert HELD_OUT_TAIL not in create_split("train")["answer"]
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
def test_entity_without_triples_gets_abstention(predictor, question):
    answer = predict_answer(predictor, IMAGE, question)
    assert (answer.answer, answer.facts, answer.confidence) == ("unknown", (), None)
    assert answer.abstained and answer.reason


def test_named_entity_wins_over_image(predictor):
    answer = predict_answer(predictor, IMAGE, "How is the abscess treated?")
    assert answer.facts == (get_triple("Abscess", "treatment"),)
    assert answer.to_dict()["query"]["entities"] == ["Abscess"]


def test_relation_that_graph_lacks_gets_abstention(predictor):
    answer = predict_answer(predictor, IMAGE, "How is this lesion prevented?")
    assert answer.abstained and answer.query.relations == ("prevention",)


def test_selection_cites_only_entity_in_image_with_whole_description(predictor, set_triples):
    set_triples([*TRIPLES, *FUNCTIONS.values()])
    question = "Which organ in this image can {}?"
    answer = predict_answer(predictor, IMAGE, question.format("absorb water"))
    assert (answer.answer, answer.facts) == ("Cyst", (FUNCTIONS["Cyst"],))
    assert predict_answer(predictor, IMAGE, question.format("absorb nutrients")).abstained
    assert predict_answer(predictor, "Tumor/6/test", question.format("absorb water")).abstained


def test_presence_is_never_denied_for_missing_triple(predictor, set_triples):
    set_triples([*TRIPLES, *FUNCTIONS.values()])
    question = "Is there an organ that can absorb water?"
    for image, expected in ((IMAGE, "yes"), ("Tumor/6/test", "no")):
        answer = predict_answer(predictor, image, question)
        assert (answer.answer.lower(), answer.facts) == (expected, (FUNCTIONS["Cyst"],))
    set_triples([*TRIPLES, FUNCTIONS["Cyst"]])
    assert predict_answer(predictor, "Tumor/6/test", question).abstained


@pytest.mark.parametrize("question", ["Is there any pneumothorax?", "Where is the pancreas?"])
def test_unfamiliar_question_is_flagged_with_its_word(predictor, question):
    answer = predict_answer(predictor, IMAGE, question)
    assert answer.confidence is None and not answer.abstained and "image" not in answer.reason
    assert question.split()[-1].rstrip("?") in answer.reason


def test_flagged_image_gets_no_fact_from_image_and_no_map(graph_model_directory):
    pipeline = load(graph_model_directory)
    answer = pipeline.ask(PIXELS, IMAGE_QUESTION)
    assert (answer.facts, answer.confidence) == ((), None) and "image" in answer.reason
    assert pipeline.explain(PIXELS, NAMED_QUESTION).entity_map is None
    with pytest.raises(InputError, match="unlike the training data"):
        pipeline.locate(PIXELS, "Cyst")


def test_question_without_image_is_answered_by_graph(graph_model_directory):
    named_answer, *other_answers = load(graph_model_directory).ask_about(
        None, [*CITED_TRIPLES, MODEL_QUESTION]
    )
    assert named_answer.facts == (CITED_TRIPLES[NAMED_QUESTION],)
    assert [answer.abstained for answer in other_answers] == [True, True]


def test_aliases_and_relations_are_saved_outside_config(graph_model_directory, tmp_path):
    (tmp_path / "relations.yaml").write_text("symptom: [How does HEAD announce itself?]\n")
    predictor = load(graph_model_directory, relations=tmp_path / "relations.yaml").predictor
    aliases = pl.DataFrame({"alias": ["podagra"], "name": ["Gout"], "source": ["OBO"], "restricted": [False]})
    predictor.graph_answerer.set_graph(replace(predictor.graph_answerer.graph, aliases=aliases))
    predictor.save_pretrained(tmp_path / "model")
    answer = load(tmp_path / "model").ask(None, "How does podagra announce itself?")
    assert answer.facts == (get_triple("Gout", "symptom"),)
    config = (tmp_path / "model/config.json").read_text()
    assert not any(text in config for text in ("Gout", "podagra", "drainage", "lesion"))
    (tmp_path / "model/triples.parquet").unlink()
    with pytest.raises(InputError, match=r"triples\.parquet is missing"):
        load(tmp_path / "model")


def test_columns_select_fields_of_replacement_triples(graph_model_directory, tmp_path):
    (tmp_path / "edits.csv").write_text("b,c,a\ntreatment,bed rest,Gout\n")
    columns = {"head": "a", "relation": "b", "tail": "c"}
    pipeline = load(graph_model_directory, tmp_path / "edits.csv", columns=columns)
    assert pipeline.ask(None, NAMED_QUESTION).answer == "bed rest"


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
    assert answer.abstained and not answer.facts
    set_triples([triple for triple in TRIPLES if triple.head != fact.head])
    assert predict_answer(predictor, IMAGE, question).abstained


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
    assert [bool(answer.runners_up) for answer in answers] == [False, *[question == MODEL_QUESTION] * 2]


def test_multiple_choice_answer_is_a_choice(predictor):
    answer = predict_answer(predictor, IMAGE, NAMED_QUESTION, choices=["Surgery", "Colchicine."])
    assert (answer.answer, answer.facts) == ("Colchicine.", (CITED_TRIPLES[NAMED_QUESTION],))
    answer = predict_answer(predictor, IMAGE, NAMED_QUESTION, choices=["Surgery", "Rest"])
    assert answer.abstained and not answer.facts


def test_explain_maps_cited_head_of_triples_file(graph_model_directory, tmp_path):
    (tmp_path / "edits.csv").write_text("Gout,treatment,bed rest\n")
    pipeline = load(graph_model_directory, triples=tmp_path / "edits.csv")
    pipeline.predictor.ood_detector = None
    explanation = pipeline.explain(PIXELS, NAMED_QUESTION)
    assert explanation.answer.facts == (("Gout", "treatment", "bed rest", "edits.csv"),)
    assert explanation.entity == "Gout" and explanation.entity_picture
    np.testing.assert_array_equal(explanation.entity_map, pipeline.locate(PIXELS, "Gout"))
    assert pipeline.explain(PIXELS, MODEL_QUESTION).entity_map is None


def test_triples_and_locate_require_graph_answers(model_factory, tmp_path):
    model = model_factory.create_model("baseline")
    Predictor(model, model.create_collator()).save_pretrained(tmp_path / "model")
    (tmp_path / "edits.csv").write_text("Gout,treatment,bed rest\n")
    with pytest.raises(InputError, match="or `facts`, so it cannot use triples"):
        load(tmp_path / "model", triples=tmp_path / "edits.csv")
    with pytest.raises(InputError, match="without `graph_answers`, so it cannot locate"):
        load(tmp_path / "model").locate(PIXELS, "Gout")
    with pytest.raises(InputError, match="needs an image"):
        load(tmp_path / "model").ask(None, NAMED_QUESTION)


def test_cuda_answers_equal_cpu_answers(graph_model_directory, cuda_device):
    predictors = [Predictor.from_pretrained(graph_model_directory, device) for device in ("cpu", cuda_device)]
    assert predictors[1].graph_answerer.device == cuda_device
    for question in [*CITED_TRIPLES, MODEL_QUESTION]:
        expected, answer = (predict_answer(predictor, IMAGE, question) for predictor in predictors)
        assert (answer.answer, answer.facts) == (expected.answer, expected.facts)
        assert answer.confidence == pytest.approx(expected.confidence, abs=0.01)

"""Training of graph answering on synthetic image features."""

import polars as pl
import pytest
import torch

from pipeline.data.datasets.synthetic.cases import HELD_OUT_TAILS
from pipeline.data.datasets.synthetic.generate import generate_demo
from pipeline.graph_answers.reasoner import GraphReasoner, compute_position_priors, summarize_concepts
from pipeline.graph_answers.training.reasoning import list_name_targets
from pipeline.json_io import read_json
from pipeline.knowledge import Triple, open_store
from tests.pipeline.graph_answers.helpers import (
    GRID_SIZE,
    LESIONS,
    TRIPLES,
    SyntheticCache,
    create_boxes,
    create_graph_inputs,
    create_rows,
    create_split,
    get_triple,
    propose_answer,
    train_answerer,
)

IMAGE = "Cyst/0/train"
SMALL_SPLIT = create_split("train", cells=[0, 5])


def test_training_without_boxes_answers_from_image(checkpoints):
    answerer = train_answerer(create_graph_inputs(checkpoints, step_count=120), create_split("train"))
    for name in LESIONS:
        proposal = propose_answer(answerer, f"{name}/9/test", "What is the treatment of this lesion?")
        assert proposal.facts == (get_triple(name, "treatment"),)


def test_answer_that_names_a_concept_is_a_reasoner_target(checkpoints):
    answerer = train_answerer(create_graph_inputs(checkpoints), SMALL_SPLIT)
    targets = list_name_targets(answerer, "Which lesion is on the left?", "cyst")
    assert targets == {name: name == "Cyst" for name in LESIONS}
    assert list_name_targets(answerer, "Which is bigger, the cyst or the tumor?", "Cyst") == {}
    assert list_name_targets(answerer, "Is it on the left?", "Yes") == {}


@pytest.mark.parametrize(("position", "expected"), [("top", 0), ("center", 1), ("bottom", 2)])
def test_untrained_reasoner_selects_concept_at_named_position(position, expected):
    cell_centers = torch.tensor([[0.5, 0.1], [0.5, 0.5], [0.5, 0.9]])
    concepts = summarize_concepts(torch.ones(1, 3), 20 * torch.eye(3)[None], cell_centers)
    priors = compute_position_priors([f"What is the function of the organ at the {position}?"])
    assert GraphReasoner(64)(torch.zeros(1, 64), priors, concepts).argmax() == expected


def test_contradicting_row_is_reported(checkpoints, caplog):
    triple = Triple("Scurvy", "treatment", "vitamin C", "facts.csv")
    rows = create_rows(
        [(IMAGE, "What is the treatment of scurvy?", tail) for tail in ("Vitamin C.", "surgery")]
    )
    train_answerer(create_graph_inputs(checkpoints, [*TRIPLES, triple], step_count=30), rows)
    assert [record.args for record in caplog.records] == [(rows["id"][1], triple[:3])]


def test_concept_links_to_head_only_with_evidence_from_answers(checkpoints):
    triples = [
        Triple("Renal Cyst", "treatment", "drainage", ""),
        Triple("Brain Tumor", "treatment", "rest", ""),
    ]
    inputs = create_graph_inputs(checkpoints, triples, create_boxes(SMALL_SPLIT))
    assert train_answerer(inputs, SMALL_SPLIT).state.concept_heads == {"Cyst": "Renal Cyst"}


def test_form_that_graph_misses_in_training_goes_to_network(checkpoints):
    rows = create_rows([(IMAGE, "What is the prognosis of the tumor?", "poor")])
    answerer = train_answerer(create_graph_inputs(checkpoints), pl.concat([SMALL_SPLIT, rows]))
    assert propose_answer(answerer, IMAGE, "What is the prognosis of the cyst?") is None
    assert propose_answer(answerer, IMAGE, "What is the cause of the cyst?").abstained


def test_only_boxes_of_training_images_affect_weights(checkpoints):
    def train_weights(boxes):
        answerer = train_answerer(create_graph_inputs(checkpoints, boxes=boxes), SMALL_SPLIT)
        return torch.nn.utils.parameters_to_vector(answerer.parameters())

    boxes = create_boxes(SMALL_SPLIT)
    validation_boxes = create_boxes(create_split("validation")).with_columns(name=pl.lit("Fracture"))
    expected = train_weights(boxes)
    assert torch.equal(train_weights(pl.concat([validation_boxes, boxes])), expected)
    assert not torch.equal(train_weights(boxes.clear()), expected)


@pytest.mark.parametrize(
    ("triples", "rows", "grid_size"),
    [
        pytest.param(TRIPLES[:1], SMALL_SPLIT, GRID_SIZE, id="one triple"),
        pytest.param(TRIPLES, SMALL_SPLIT.filter(image=IMAGE), GRID_SIZE, id="one image"),
        pytest.param(TRIPLES, SMALL_SPLIT.filter(answer="Cyst"), GRID_SIZE, id="one answer"),
        pytest.param(TRIPLES, SMALL_SPLIT.filter(answer="drainage"), GRID_SIZE, id="no concept"),
        pytest.param(TRIPLES, SMALL_SPLIT, 1, id="one patch"),
        pytest.param([Triple("+", "?", "-", "")], SMALL_SPLIT, GRID_SIZE, id="triple without letters"),
        pytest.param(TRIPLES, create_rows([(IMAGE, "???", "+")]), GRID_SIZE, id="row without letters"),
        pytest.param(
            [Triple("囊肿", "治疗" * 50, "引流" * 50, "")],
            create_rows([(IMAGE, "这是什么病？", "囊肿"), (IMAGE, "怎么治疗？", "引流" * 300)]),
            GRID_SIZE,
            id="long non-Latin texts",
        ),
    ],
)
def test_degenerate_input_trains_finite_weights(checkpoints, triples, rows, grid_size):
    answerer = train_answerer(create_graph_inputs(checkpoints, triples), rows, grid_size)
    features = SyntheticCache(grid_size).read_features([IMAGE])
    assert all(tensor.isfinite().all() for tensor in answerer.state_dict().values())
    assert answerer.locate_entity(features, "Cyst").max() == 1
    for question in rows["question"].unique():
        proposal = propose_answer(answerer, IMAGE, question, grid_size)
        assert proposal is None or set(proposal.facts) <= set(triples)


def test_demo_held_out_fact_is_answered_and_cited(checkpoints, tmp_path):
    def read_rows(split):
        records = []
        for row in read_json(tmp_path / f"slake/{split}.json"):
            (lesion,) = read_json(tmp_path / f"slake/imgs/demo{row['img_id']}/detection.json")[0]
            records.append((f"{lesion}/{row['img_id']}/{split}", row["question"], row["answer"]))
        return create_rows(records)

    generate_demo(tmp_path, scale=0.1)
    triples, train_rows = open_store(tmp_path / "slake/KG").find_triples(), read_rows("train")
    assert set(HELD_OUT_TAILS) <= {triple.tail for triple in triples} - set(train_rows["answer"])
    answerer = train_answerer(create_graph_inputs(checkpoints, triples, step_count=100), train_rows)
    rows = pl.concat(map(read_rows, ["validate", "test"])).filter(pl.col("answer").is_in(HELD_OUT_TAILS))
    assert any(
        (proposal := propose_answer(answerer, image, question))
        and proposal.answer == answer
        and [fact.tail for fact in proposal.facts] == [answer]
        for image, question, answer in rows.select("image", "question", "answer").iter_rows()
    )

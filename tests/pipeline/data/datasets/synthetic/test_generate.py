import re
from collections import Counter
from dataclasses import replace
from random import Random

import polars as pl
import pytest
from PIL import Image

from pipeline.data.datasets.captions import CaptionSource, read_captions
from pipeline.data.datasets.discovery import discover_datasets
from pipeline.data.datasets.questions import QuestionSource, read_questions
from pipeline.data.datasets.synthetic.cases import HELD_OUT_TAILS, LESIONS, sample_cases
from pipeline.data.datasets.synthetic.generate import generate_demo
from pipeline.data.datasets.synthetic.phantom import IMAGE_SIZE, draw_phantom
from pipeline.data.images.deduplication import cluster_duplicates
from pipeline.data.splits.config import SplitConfig
from pipeline.data.splits.leakage import audit_split
from pipeline.data.splits.split import split_questions
from pipeline.knowledge import open_store


@pytest.fixture(scope="module")
def demo_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    generate_demo(directory)
    return directory


@pytest.fixture(scope="module")
def questions(demo_directory):
    return read_questions(QuestionSource(**discover_datasets(demo_directory).datasets["slake"]))


@pytest.fixture(scope="module")
def caption_images(demo_directory):
    return read_captions(CaptionSource(**discover_datasets(demo_directory).captions["roco"])).images


def read_rrf(demo_directory, name):
    return [line.split("|")[:-1] for line in (demo_directory / f"umls/{name}.RRF").read_text().splitlines()]


def test_demo_row_counts_and_no_leakage(questions, caption_images):
    split = split_questions(SplitConfig(), questions.rows, questions.images)
    assert Counter(split.rows["part"]) == {"train": 1800, "validation": 240, "test": 480}
    assert caption_images["digest"].count() == 250
    summary = audit_split(split.rows, questions.images, caption_images).summary
    assert {name for name, item_count in summary.items() if item_count} == {"test_questions", "test_images"}


def test_knowledge_answers_are_tails_and_some_are_held_out(demo_directory, questions):
    triples = open_store(demo_directory / "slake/KG").find_triples()
    rows = questions.rows.filter(content_type="Knowledge")
    assert set(rows["answer"]) <= {triple.tail for triple in triples}
    for split in ("validation", "test"):
        unseen_answers = set(rows.filter(part=split)["answer"]) - set(rows.filter(part="train")["answer"])
        assert unseen_answers == set(HELD_OUT_TAILS)
    assert set(questions.boxes["name"]) <= {triple.head for triple in triples}
    assert set(questions.boxes["image"]) == set(questions.images["image"])


def test_phantoms_are_not_duplicates(questions, caption_images):
    signatures = pl.concat([index["signature"] for index in (questions.images, caption_images)])
    assert cluster_duplicates(signatures.to_list()) == list(range(len(signatures)))


def test_question_only_accuracy_is_low(questions):
    train_rows = questions.rows.filter(part="train")
    majority_answers = train_rows.group_by("question").agg(prediction=pl.col("answer").mode().min())
    # Some knowledge questions name their head entity, so their answers are independent of the image.
    test_rows = questions.rows.filter(pl.col("content_type") != "Knowledge", part="test")
    test_rows = test_rows.join(majority_answers, on="question")
    assert 0.25 < (test_rows["answer"] == test_rows["prediction"]).mean() < 0.42


def test_phantom_matches_side_and_lesion_count():
    for case in sample_cases(12, Random(0)):
        image, boxes = draw_phantom(replace(case, lesion=LESIONS[0]), Random(0))
        centers = [
            (round((left + right) / 2), round((top + bottom) / 2)) for left, top, right, bottom in boxes
        ]
        assert [image.getpixel(center) for center in centers] == [255] * case.lesion_count
        assert {"left" if x > IMAGE_SIZE / 2 else "right" for x, _ in centers} == {case.side}


def test_umls_columns_and_relation_direction(demo_directory):
    for name, column_count in {"MRCONSO": 18, "MRREL": 16, "MRSTY": 6, "MRDEF": 8}.items():
        assert {len(row) for row in read_rrf(demo_directory, name)} == {column_count}
    names = {row[0]: row[14] for row in read_rrf(demo_directory, "MRCONSO") if row[2] == "P"}
    triples = {(names[row[4]], row[7], names[row[0]]) for row in read_rrf(demo_directory, "MRREL")}
    assert {("cyst", "isa", "lesion"), ("lesion", "inverse_isa", "cyst")} <= triples
    assert {(head, tail) for head, _, tail in triples} == {(tail, head) for head, _, tail in triples}


def test_most_concepts_exceed_min_count(demo_directory):
    lines = (demo_directory / "roco/data/train/radiology/captions.txt").read_text().splitlines()
    captions = {line.split("\t")[1].lower() for line in lines}
    names = [row[14] for row in read_rrf(demo_directory, "MRCONSO") if row[2] == "P"]
    frequent_names = [name for name in names if sum(name in caption for caption in captions) > 10]
    assert len(frequent_names) > 0.75 * len(names)
    assert max(len(re.findall(r"\S+", caption)) for caption in captions) < 25


def test_demo_is_marked_synthetic(demo_directory):
    assert "Synthetic" in (demo_directory / "README.md").read_text()
    with Image.open(demo_directory / "slake/imgs/demo0/source.jpg") as image:
        assert b"Synthetic" in image.info["comment"]


def test_scaled_demo_is_deterministic_and_splittable(tmp_path):
    def generate_files(directory):
        generate_demo(directory, scale=0.1)
        return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*.*")}

    assert generate_files(tmp_path / "a") == generate_files(tmp_path / "b")
    questions = read_questions(QuestionSource(format="slake", path=tmp_path / "a/slake"))
    assert split_questions(SplitConfig(), questions.rows, questions.images).rows.height == 6 * (30 + 4 + 8)

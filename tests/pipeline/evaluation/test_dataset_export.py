import json
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from pipeline.data.images.image_index import ImageReference, build_image_index
from pipeline.errors import InputError
from pipeline.evaluation.dataset_export import export_dataset
from pipeline.json_io import read_json
from tests.pipeline.data.images.test_dicom import create_dicom, encode_dicom
from tests.pipeline.evaluation.run_factory import DATASET, PATIENT_COLUMN, RunFactory

OUTPUT_DIRECTORY = Path("export")
IMAGE_COUNT = 11


def create_artifacts(root, **columns):
    """Write a split whose image `i` is frame `i` of a MONOCHROME1 file, with a black pixel at index `i`."""
    image_column = pl.format("MRN.dcm#{}", pl.int_range(pl.len()) // 2)
    artifacts = RunFactory(root, image=image_column, patient=PATIENT_COLUMN, **columns).artifacts
    file = root / "MRN.dcm"
    file.write_bytes(encode_dicom(create_dicom(4000 * np.eye(IMAGE_COUNT)[:, None], "MONOCHROME1")))
    index = build_image_index(ImageReference(file.name, file).with_frame(i) for i in range(IMAGE_COUNT))
    for path, table in (
        (artifacts.get_image_index("questions", DATASET), index.drop("path", "content")),
        (artifacts.get_image_locations("questions", DATASET), index.select("image", "path", "content")),
    ):
        table.write_parquet(path, mkdir=True)
    return artifacts


@pytest.fixture
def artifacts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return create_artifacts(tmp_path)


def test_export_pairs_each_question_with_its_decoded_frame(artifacts):
    row_counts = export_dataset(artifacts, DATASET, OUTPUT_DIRECTORY)
    assert row_counts == {"train.jsonl": 2, "validation.jsonl": 0, "test.jsonl": 20}
    for index, line in enumerate((OUTPUT_DIRECTORY / "test.jsonl").read_text().splitlines()):
        row = json.loads(line)
        pixels = np.asarray(Image.open(OUTPUT_DIRECTORY / row["image"]))
        assert row["id"] == f"q{index:02}"
        assert pixels[0, :, 0].tolist() == [0 if x == index // 2 else 255 for x in range(IMAGE_COUNT)]


def test_export_has_no_patient_id_or_file_name(artifacts):
    export_dataset(artifacts, DATASET, OUTPUT_DIRECTORY)
    files = list(OUTPUT_DIRECTORY.rglob("*.*"))
    assert len(files) == IMAGE_COUNT + 7
    assert not any("MRN" in file.name or b"MRN" in file.read_bytes() for file in files)


def test_llava_conversation_has_lettered_choices_and_one_image_token(tmp_path):
    artifacts = create_artifacts(tmp_path, question=pl.lit("In <image>?"), choices=pl.lit(["lung", "yes"]))
    export_dataset(artifacts, DATASET, tmp_path / "export")
    assert read_json(tmp_path / "export/test.llava.json")[0] == {
        "id": "q00",
        "image": "images/000000.png",
        "conversations": [
            {"from": "human", "value": "<image>\nIn < image >?\nA. lung\nB. yes"},
            {"from": "gpt", "value": "lung"},
        ],
    }


def test_export_keeps_folds_disjoint(artifacts):
    rows = pl.read_parquet(file := artifacts.get_split_rows(DATASET))
    is_test = pl.row_index() % 2 == pl.col("fold")
    part = pl.when(is_test).then(pl.lit("test")).otherwise(pl.lit("train"))
    pl.concat(rows.with_columns(fold=fold).with_columns(part=part) for fold in range(2)).write_parquet(file)
    export_dataset(artifacts, DATASET, OUTPUT_DIRECTORY)

    assert not (OUTPUT_DIRECTORY / "train.jsonl").exists()
    assert sorted(pl.read_ndjson(OUTPUT_DIRECTORY / "test.jsonl")["id"]) == rows["id"].to_list()
    directory = OUTPUT_DIRECTORY / "fold-1"
    train_rows, test_rows = (pl.read_ndjson(directory / f"{split}.jsonl") for split in ("train", "test"))
    assert train_rows["id"].equals(rows["id"][::2]) and test_rows["id"].equals(rows["id"][1::2])
    assert all((directory / image).is_file() for image in test_rows["image"])


def test_export_is_ignored_by_git_after_move(artifacts):
    subprocess.run(["git", "init", "--quiet"], check=True)
    export_dataset(artifacts, DATASET, OUTPUT_DIRECTORY)
    OUTPUT_DIRECTORY.rename("moved")
    status = subprocess.check_output(["git", "status", "--porcelain"], text=True)
    assert "MRN.dcm" in status and "moved" not in status


@pytest.mark.parametrize(
    ("directory", "message"),
    [(".", "not an empty directory"), ("MRN.dcm", "not an empty directory"), ("reports/x", "may delete")],
)
def test_export_rejects_unsafe_output_directory(artifacts, tmp_path, directory, message):
    paths = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=message):
        export_dataset(artifacts, DATASET, Path(directory))
    assert set(tmp_path.rglob("*")) == paths


def test_export_of_changed_image_leaves_directory_empty(artifacts):
    Path("MRN.dcm").write_bytes(b"changed")
    with pytest.raises(InputError, match="changed since it was indexed"):
        export_dataset(artifacts, DATASET, OUTPUT_DIRECTORY)
    assert not any(OUTPUT_DIRECTORY.iterdir())

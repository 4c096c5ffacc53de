import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from pipeline.errors import InputError
from pipeline.evaluation.config import ScoringConfig, ScoringSource
from pipeline.evaluation.evaluate import EvaluationSet
from pipeline.evaluation.scoring_inputs import MAX_GROUP_COUNT, read_scoring_inputs
from pipeline.json_io import write_json
from tests.pipeline.evaluation.run_factory import DATASET, RunFactory


def read_inputs(directory, sites, question_settings=None, **settings):
    lines = [f"q{index:02},{index}.png,Why?,yes,{index},{site}" for index, site in enumerate(sites)]
    (directory / "table.csv").write_text("\n".join(["id,file_name,question,answer,MRN,Study Site", *lines]))
    questions = {"format": "table", "path": directory / "table.csv"} | (question_settings or {})
    return read_scoring_inputs(ScoringSource(questions=questions, edition="official", **settings))


def test_breakdown_unifies_spellings_and_names_empty_cells(tmp_path):
    inputs = read_inputs(tmp_path, ["St  Ann", "st ann", "", "2.0", "2"], breakdown=["study_site"])
    values = inputs["breakdown"]["study_site"]["values"]
    assert list(values.values()) == ["St Ann", "St Ann", "(empty)", "2", "2"]


@given(sites=st.lists(st.text("aAbB", min_size=1, max_size=2), min_size=1, max_size=8))
def test_breakdown_groups_do_not_depend_on_row_order(tmp_path_factory, sites):
    def read_values(ordered_sites):
        inputs = read_inputs(tmp_path_factory.mktemp("table"), ordered_sites, breakdown=["study_site"])
        return list(inputs["breakdown"]["study_site"]["values"].values())

    assert read_values(sites) == read_values(sites[::-1])[::-1]


@pytest.mark.parametrize(
    ("question_settings", "public_columns", "expected"),
    [({}, [], False), ({}, ["Study Site"], True), ({"public": True}, [], True)],
)
def test_breakdown_of_private_table_is_private_by_default(
    tmp_path, question_settings, public_columns, expected
):
    inputs = read_inputs(
        tmp_path, "ab", question_settings, breakdown=["study_site"], public_columns=public_columns
    )
    assert inputs["breakdown"]["study_site"]["public"] is expected


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("sight", 'table.csv: breakdown: "sight" is not a column. Choose from id, '),
        ("study_site", f"has {MAX_GROUP_COUNT + 1} distinct values"),
        *((column, "holds identifiers") for column in ("id", "image", "File Name", "patient", "mrn")),
    ],
)
def test_invalid_breakdown_column_raises(tmp_path, column, message):
    with pytest.raises(InputError, match=message):
        read_inputs(tmp_path, range(MAX_GROUP_COUNT + 1), breakdown=[column])


def test_public_column_outside_breakdown_raises():
    with pytest.raises(ValidationError, match='"sex" is not in breakdown'):
        ScoringConfig(breakdown=["site"], public_columns=["sex"])


def test_synonyms_and_verdicts_reach_evaluation_set(tmp_path):
    (tmp_path / "synonyms.csv").write_text("answer,synonym\nlung,pulmonary\n")
    (tmp_path / "verdicts.csv").write_text("id,prediction,verdict\nq01,Pulmonary,yes\n")
    files = {name: tmp_path / f"{name}.csv" for name in ("synonyms", "verdicts")}
    artifacts = RunFactory(tmp_path).artifacts
    write_json(artifacts.get_scoring_inputs(DATASET), read_inputs(tmp_path, "ab", **files))
    evaluation_set = EvaluationSet.load(artifacts, DATASET, DATASET, "test")
    assert evaluation_set.score_rows(pl.Series(["pulmonary"] * 20))[
        "extracted_correct"
    ].arg_true().to_list() == [0, 1, 2, 4]


def test_dataset_verdicts_without_prediction_column_raise(tmp_path):
    (tmp_path / "verdicts.csv").write_text("id,verdict\nq01,yes\n")
    with pytest.raises(InputError, match='no column named "prediction"'):
        read_inputs(tmp_path, "ab", verdicts=tmp_path / "verdicts.csv")


def test_table_without_questions_raises(tmp_path):
    with pytest.raises(InputError, match="has no official questions"):
        read_inputs(tmp_path, [], breakdown=["study_site"])

import polars as pl
import pytest

from pipeline.errors import InputError
from pipeline.evaluation.compare import compare_runs
from pipeline.evaluation.export import export_scores
from pipeline.reporting.runs import Run, group_runs
from tests.pipeline.evaluation.run_factory import PATIENT_COLUMN, RunFactory


def export_run(run, is_private=True):
    return export_scores(run.directory, run.directory.parent / "shared" / run.name, is_private)


def test_private_export_has_no_identifiers_or_text(tmp_path):
    directory = export_run(RunFactory(tmp_path, patient=PATIENT_COLUMN).create_run(error_count=20))
    content = "".join(file.read_text() for file in directory.iterdir())
    assert [
        text for text in ("q00", ".png", "MRN", "Which organ", "liver", "spleen") if text in content
    ] == []


def test_private_export_keeps_abstained_and_omits_reason(tmp_path):
    run = RunFactory(tmp_path).create_run(confidence=None, abstention_reason="No triple has gout.")
    file = export_run(run) / "predictions.jsonl"
    assert pl.read_ndjson(file)["abstained"].all() and "gout" not in file.read_text()


@pytest.mark.parametrize("columns", [{}, {"patient": PATIENT_COLUMN}])
def test_export_preserves_comparisons_and_intervals(tmp_path, columns):
    factory = RunFactory(tmp_path, **columns)
    first_run, second_run = (
        factory.create_run("first", error_count=9),
        factory.create_run("second", error_count=2),
    )
    for content_type in (None, "Organ"):
        expected = compare_runs([first_run.directory], [second_run.directory], content_type)
        for second_directory in (second_run.directory, export_run(second_run)):
            assert compare_runs([export_run(first_run)], [second_directory], content_type) == expected
    original_group, exported_group = (
        group_runs([run])[0] for run in (first_run, Run.load(export_run(first_run)))
    )
    assert exported_group.compute_summary("First") == original_group.compute_summary("First")


def test_exports_of_different_questions_are_not_compared(tmp_path):
    first_run = RunFactory(tmp_path / "first").create_run()
    second_run = RunFactory(tmp_path / "second", question=pl.lit("Why?")).create_run()
    with pytest.raises(InputError, match="different questions"):
        compare_runs([export_run(first_run)], [export_run(second_run)])


@pytest.mark.parametrize(("prefix", "expected_image"), [("scans/", "scans/0.png"), ("/home/", "00000001")])
def test_public_export_keeps_text_but_no_local_path_or_patient(tmp_path, prefix, expected_image):
    run = RunFactory(tmp_path, image=prefix + pl.col("image"), patient=PATIENT_COLUMN).create_run()
    row = pl.read_ndjson(export_run(run, is_private=False) / "predictions.jsonl").row(0, named=True)
    assert (row["id"], row["question"], row["patient"]) == ("q00", "Which organ?", "00000001")
    assert row["image"] == expected_image


@pytest.mark.parametrize(("is_public", "expected"), [(False, ["group 1", "group 2"]), (True, ["Ely", "Rye"])])
def test_export_shows_breakdown_values_only_if_public(tmp_path, is_public, expected):
    factory = RunFactory(tmp_path, sites=["Rye"] * 4 + ["Ely"] * 16, is_site_public=is_public)
    directory = export_run(factory.create_run(error_count=4))
    groups = Run.load(directory).details["breakdowns"]["site"]["groups"]
    assert (list(groups), [scores["accuracy"] for scores in groups.values()]) == (expected, [100, 0])
    assert any("Rye" in file.read_text() for file in directory.iterdir()) == is_public


def test_private_external_run_is_comparable_with_cross_validated_run(tmp_path):
    factory = RunFactory(tmp_path, fold_sizes=(10, 10))
    first, second = export_run(factory.create_run(error_count=5)), export_run(factory.create_external_run())
    assert compare_runs([first], [second], metric="extracted_accuracy").difference == 25
    assert "liver" not in (second / "predictions.jsonl").read_text()

import subprocess
import sys
from itertools import count

import polars as pl
import pytest

from pipeline.errors import InputError
from pipeline.evaluation.compare import compare_runs
from pipeline.evaluation.evaluate import score_predictions
from pipeline.evaluation.external import score_external_predictions
from pipeline.evaluation.metrics import registry
from pipeline.reporting.runs import Run, group_runs
from tests.pipeline.evaluation.run_factory import DATASET, FACT, PATIENT_COLUMN, RunFactory
from tests.projects import ROOT


def test_score_predictions_known_values(tmp_path):
    run = RunFactory(tmp_path).create_run(error_count=5, network_error_count=8)
    assert run.metrics == {
        "accuracy": {"open": 70, "closed": 80, "overall": 75},
        "extracted_accuracy": {"open": 70, "closed": 80, "overall": 75},
        "unleaked": 93.75,
        "unleaked_questions": 16,
        "new_questions": 100 * 15 / 18,
        "question_only": 85,
        "questions": 20,
        "scored_on": "test",
        "shuffled_images": 50,
        "network_alone": 60,
        "validation_accuracy": None,
    }
    assert run.details["content_types"] == {
        "Knowledge": {"questions": 5, "accuracy": 0},
        "Organ": {"questions": 15, "accuracy": 100},
    }
    assert (run.details["calibration"]["error"], run.details["gigaflops"]) == (15, 1.5)
    rows = pl.read_ndjson(run.directory / "predictions.jsonl")
    assert (rows["correct"].sum(), rows["network_correct"].sum()) == (15, 12)


def test_optional_metrics_are_null_without_reranker_and_shuffled_images(tmp_path):
    metrics = RunFactory(tmp_path).create_run(shuffled_prediction=None).metrics
    assert (metrics["network_alone"], metrics["shuffled_images"]) == (None, None)


def test_graph_answers_have_facts_and_network_alone(tmp_path):
    run = RunFactory(tmp_path).create_run(network_error_count=5, facts=[FACT])
    assert run.metrics["network_alone"] == 75
    assert pl.read_ndjson(run.directory / "predictions.jsonl")["facts"].to_list() == [[FACT]] * 20


@pytest.mark.parametrize(("reason", "expected"), [("The graph has no such triple.", 0), (None, 100)])
def test_abstention_is_incorrect_even_if_reference_is_unknown(tmp_path, reason, expected):
    factory = RunFactory(tmp_path, answer=pl.lit("unknown"), answers=pl.lit(["unknown"]))
    run = factory.create_run(confidence=None, abstention_reason=reason)
    assert run.metrics["accuracy"]["overall"] == run.metrics["extracted_accuracy"]["overall"] == expected
    rows = pl.read_ndjson(run.predictions_file).select("prediction", "abstained", "reason")
    assert set(rows.rows()) == {("unknown", bool(reason), reason)}
    metrics = score_external_predictions(run.predictions_file, factory.artifacts, DATASET, "test", None)
    assert metrics["extracted_accuracy"]["overall"] == expected


def test_stale_predictions_are_rejected(tmp_path):
    factory = RunFactory(tmp_path)
    file = factory.write_predictions("run") / "predictions.parquet"
    pl.read_parquet(file.read_bytes()).reverse().write_parquet(file)
    with pytest.raises(InputError, match="question ids differ"):
        score_predictions(factory.evaluation_set, file.parent, tmp_path / "scores")


def test_registered_metric_is_written_to_details(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "error_count", lambda rows: (~rows["correct"]).sum(), raising=False)
    assert RunFactory(tmp_path).create_run(error_count=3).details["error_count"] == 3


def test_scoring_and_reporting_import_no_model_code():
    script = (
        "import sys, pipeline.evaluation.external, pipeline.reporting.card, pipeline.reporting.page\n"
        "print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"torch", "pipeline.models", "pipeline.registry"} & set(modules)


def test_any_valid_answer_is_correct(tmp_path):
    run = RunFactory(tmp_path, answers=pl.concat_list("answer", pl.lit("Spleen."))).create_run(error_count=5)
    assert (run.metrics["accuracy"]["overall"], run.details["open_answers"]["token_f1"]) == (100, 100)


def test_all_intervals_resample_patients(tmp_path):
    factory = RunFactory(tmp_path, question_count=40, patient=PATIENT_COLUMN)
    run, perfect_run = factory.create_run(error_count=4), factory.create_run("perfect")
    summary = group_runs([run])[0].compute_summary("Linear probe")
    # All errors belong to 1 of 10 patients. Resampling the 20 images instead would give [75, 100].
    assert run.details["intervals"]["overall"] == [summary["low"], summary["high"]] == [70, 100]
    assert compare_runs([run.directory], [perfect_run.directory]).interval == [0, 30]


def test_folds_have_pooled_and_per_fold_metrics(tmp_path):
    run = RunFactory(tmp_path, fold_sizes=(4, 6, 10)).create_run(error_count=7)
    assert [metrics["accuracy"]["overall"] for metrics in run.details["folds"]] == [0, 50, 100]
    assert (run.metrics["accuracy"]["overall"], run.metrics["questions"]) == (65, 20)
    assert run.metrics["folds"] == {"count": 3, "mean": 50, "deviation": 50}
    assert pl.read_ndjson(run.predictions_file)["fold"].to_list() == [0] * 4 + [1] * 6 + [2] * 10


def test_question_only_baseline_uses_own_fold_training_rows(tmp_path):
    # Each fold has its own answer, so only a baseline fitted on the fold's test rows could be correct.
    answer = pl.format("answer {}", pl.int_range(pl.len()) // 10)
    factory = RunFactory(tmp_path, fold_sizes=(10, 10), answer=answer, answers=pl.concat_list(answer))
    assert factory.create_run().metrics["question_only"] == 0


def test_validation_accuracy_is_computed_per_fold(tmp_path):
    factory = RunFactory(tmp_path, fold_sizes=(10, 10))
    directory = factory.write_predictions("run")
    validation_rows = {"answer": "yes", "answer_type": "closed", "prediction": ["yes", "yes", "yes", "no"]}
    pl.DataFrame(validation_rows | {"fold": [0, 0, 1, 1]}).write_parquet(directory / "validation.parquet")
    score_predictions(factory.evaluation_set, directory, tmp_path / "linear-set-0")
    run = Run.load(tmp_path / "linear-set-0")
    assert run.metrics["validation_accuracy"] == {"open": None, "closed": 75, "overall": 75}
    assert [metrics["validation_accuracy"]["overall"] for metrics in run.details["folds"]] == [100, 50]


def test_external_system_has_extracted_accuracy_and_missing_rows_are_incorrect(tmp_path):
    metrics = RunFactory(tmp_path).create_external_run(unanswered_count=2).metrics
    assert (metrics["accuracy"]["overall"], metrics["extracted_accuracy"]["overall"]) == (0, 90)
    assert metrics["unanswered"] == 2


def test_slow_scoring_shows_progress_on_terminal(tmp_path, monkeypatch, capsys):
    factory = RunFactory(tmp_path)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("tqdm.std.time", count().__next__)  # Each call advances the clock by 1 second.
    factory.create_external_run()
    output = capsys.readouterr().err
    assert "Matching" in output and "Text metrics" in output


def test_system_verdict_overrides_dataset_verdict(tmp_path):
    evaluation_set = RunFactory(tmp_path).evaluation_set
    evaluation_set = evaluation_set.override_matching(verdicts={("q00", "x"): True, ("q01", "x"): True})
    evaluation_set = evaluation_set.override_matching(verdicts={("q00", None): False})
    assert evaluation_set.score_rows(pl.Series(["x"] * 20))["extracted_correct"].arg_true().to_list() == [1]


def test_breakdown_sorts_integers_numerically(tmp_path):
    run = RunFactory(tmp_path, question_count=24, sites=["10"] * 4 + ["9"] * 20).create_run(error_count=4)
    groups = run.details["breakdowns"]["site"]["groups"]
    assert [(value, scores["questions"], scores["interval"]) for value, scores in groups.items()] == [
        ("9", 20, [100, 100]),
        ("10", 4, None),
    ]

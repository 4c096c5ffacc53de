"""The `postprocess` stage, run in this process on the networks of a completed project."""

import shutil

import pytest

from pipeline.paths import ARTIFACTS
from pipeline.postprocessing import fitting
from pipeline.postprocessing.predictor import Predictor
from pipeline.training.phases import FINAL, SELECTION
from stages import check, postprocess
from stages.orchestration.runner.stage import Stage

RUN_NAME = "kg_cmi-demo-0"


@pytest.mark.parametrize("is_refitted", [False, True])
@pytest.mark.parametrize("is_worse", [False, True])
def test_reranker_is_dropped_if_worse_on_validation(project, monkeypatch, is_refitted, is_worse):
    tested_splits = []

    def record_splits(rows, answers):
        tested_splits.append(set(rows["part"]))
        return is_worse

    monkeypatch.chdir(project.root)
    monkeypatch.setattr(fitting, "is_reranker_significantly_worse", record_splits)
    project.override_settings({"kg_cmi.model.opinions": {"recall": 20, "quote": True}})
    if is_refitted:
        shutil.copytree(
            ARTIFACTS.get_networks(RUN_NAME) / FINAL, ARTIFACTS.get_networks(RUN_NAME) / SELECTION
        )
    check.run_stage()
    postprocess.run_stage(Stage("postprocess", RUN_NAME.split("-")), *RUN_NAME.split("-"))
    assert (Predictor.from_pretrained(ARTIFACTS.get_fitted_model(RUN_NAME)).reranker is None) == is_worse
    assert tested_splits == [{"validation"}]

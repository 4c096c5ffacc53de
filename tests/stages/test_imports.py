import subprocess
import sys

import pytest

from tests.projects import ROOT

MODEL_MODULES = "pipeline.models.mmcap.model pipeline.models.kg_cmi.model pipeline.models.baseline.model"


@pytest.mark.parametrize(
    ("modules", "excluded_modules"),
    [
        ("pipeline.cli.main", "torch polars numpy pydantic"),
        ("stages.orchestration.runner.main stages.fingerprint_demo", "torch polars numpy pydantic"),
        ("stages.check", "torch transformers spacy sklearn pykeen scipy pydicom"),
        (
            "stages.split stages.card stages.evaluate stages.evaluate_transfer stages.report",
            "torch transformers",
        ),
        (f"pipeline.inference {MODEL_MODULES}", "dvc spacy pykeen pipeline.training"),
        ("pipeline.training.finetune pipeline.training.pretrain", "dvc spacy pykeen"),
    ],
)
def test_module_imports_no_unneeded_library(modules, excluded_modules):
    script = f"import sys, {', '.join(modules.split())}; print(*sys.modules)"
    loaded_modules = set(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split())
    assert set(modules.split()) <= loaded_modules
    assert not set(excluded_modules.split()) & loaded_modules

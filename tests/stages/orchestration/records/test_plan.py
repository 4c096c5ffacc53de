"""The constraints between `datasets`, `external` and `score_on`."""

import pytest
import yaml

from pipeline.errors import InputError
from pipeline.project.study import apply_overrides
from stages.orchestration.records.plan import read_plan
from stages.orchestration.records.schema import Params
from stages.orchestration.records.validation import read_validated_yaml
from stages.orchestration.runner.declaration import read_yaml
from tests.projects import ROOT

SYSTEM = {"dataset": "demo", "predictions": "answers.csv"}
TEST_ONLY = {"format": "slake", "path": "slake", "split": "test_only", "trained_on": "demo"}


@pytest.fixture
def create_plan(tmp_path, monkeypatch):
    def read_overridden_plan(overrides):
        params, _ = apply_overrides(read_yaml(ROOT / "params.yaml"), {}, overrides)
        (tmp_path / "params.yaml").write_text(yaml.safe_dump(params))
        return read_plan(read_validated_yaml(Params, tmp_path / "params.yaml"))

    monkeypatch.chdir(ROOT)
    return read_overridden_plan


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"external.vlm": SYSTEM | {"dataset": "dmeo"}}, 'external.vlm: dataset: unknown dataset "dmeo"'),
        ({"external.vlm": SYSTEM | {"verdict": "a.csv"}}, "unknown key. Did you mean verdicts"),
        ({"external.baseline": SYSTEM}, "baseline is the name of a model"),
        ({"external": {"../vlm": SYSTEM}}, "a name may contain only"),
        (
            {"datasets.0": TEST_ONLY, "external.mmcap-demo": SYSTEM | {"dataset": "0"}},
            "another run is also named mmcap-demo-0",
        ),
        ({"datasets.demo.breakdown": "site"}, r"expected a list. Write \[site\]"),
        (
            {"datasets.demo.split": "kfold", "datasets.demo.folds": 3, "datasets.other": TEST_ONLY},
            'datasets.other.trained_on: "demo" is cross-validated',
        ),
    ],
)
def test_invalid_entry_is_named_in_error(create_plan, overrides, message):
    with pytest.raises(InputError, match=message):
        create_plan(overrides)


@pytest.mark.parametrize(
    ("score_on", "expected"), [("test", {"any", "test", "transfer"}), ("validation", {"any"})]
)
def test_external_system_is_scored_only_on_its_split(create_plan, score_on, expected):
    external = {"any": SYSTEM, "test": SYSTEM | {"part": "test"}, "transfer": SYSTEM | {"dataset": "other"}}
    plan = create_plan({"score_on": score_on, "datasets.other": TEST_ONLY, "external": external})
    assert set(plan.params.external_source.systems) == expected

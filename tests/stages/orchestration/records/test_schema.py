"""The default settings, and those of the format 1 release, are valid in every study variant."""

import pytest

from pipeline.project.study import StudyConfig, apply_overrides
from stages.orchestration.records.plan import Plan
from stages.orchestration.records.schema import Params, Profile
from stages.orchestration.runner.declaration import read_yaml
from tests.projects import ROOT


@pytest.mark.parametrize(
    "directory", [ROOT, ROOT / "tests/fixtures/format_1_settings"], ids=["shipped", "format_1"]
)
def test_study_variants_are_valid_and_differ_from_first(directory):
    """A variant must differ from the first in at least one profile: `mamba_2` equals one profile's value."""
    params = read_yaml(directory / "params.yaml")
    profiles = [read_yaml(directory / f"profiles/{name}.yaml") for name in ("demo", "cpu", "paper")]

    def validate_under_each_profile(overrides):
        """Return the validated settings without `models`, which is ignored when comparing variants."""
        settings = []
        for profile in profiles:
            new_params, new_profile = apply_overrides(params, profile, overrides)
            plan = Plan(Params(**new_params), Profile(**new_profile), directory)
            assert all(plan.get_section(model) for model in plan.params.models)
            settings.append((plan.params.model_dump(exclude={"models"}), plan.profile))
        return settings

    validate_under_each_profile({})
    studies, redundant_variants = read_yaml(directory / "studies.yaml"), set()
    for study_name, study in studies.items():
        (_, first_settings), *other_variants = (
            (name, validate_under_each_profile(overrides))
            for name, overrides in StudyConfig(**study).overrides_by_variant.items()
        )
        assert other_variants
        redundant_variants |= {
            (study_name, name) for name, settings in other_variants if settings == first_settings
        }
    assert len(studies) >= 10
    assert redundant_variants == set()

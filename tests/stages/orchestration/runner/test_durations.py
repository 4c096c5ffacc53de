import pytest

from stages.orchestration.runner.durations import Duration, find_duration, write_duration


@pytest.mark.parametrize(("epochs", "expected"), [(3, Duration(["baseline", "cv", "0"], 60.0)), (4, None)])
def test_cross_validated_duration_applies_to_other_seed(tmp_path, monkeypatch, epochs, expected):
    monkeypatch.chdir(tmp_path)
    record = {"settings": {"epochs": 3}, "note": "Use artifacts/runs/baseline-cv-0/fold-0."}
    write_duration("finetune", ["baseline", "cv", "0"], record, 60)
    other_record = {"settings": {"epochs": epochs}, "note": "Use artifacts/runs/baseline-cv-1/fold-0."}
    assert find_duration("finetune", ["baseline", "cv", "1"], other_record) == expected

import pytest

from stages.orchestration.runner.durations import Duration, find_duration, write_duration
from stages.orchestration.runner.record import StageRecord


@pytest.mark.parametrize(("epochs", "expected"), [(3, Duration(["baseline", "cv", "0"], 60.0)), (4, None)])
def test_duration_applies_to_other_seed_code_and_data(tmp_path, monkeypatch, epochs, expected):
    monkeypatch.chdir(tmp_path)
    record = StageRecord(settings={"epochs": 3, "digest": "a"}, code="a")
    write_duration("finetune", ["baseline", "cv", "0"], record, 60)
    other_record = StageRecord(settings={"epochs": epochs, "digest": "b"}, code="b")
    assert find_duration("finetune", ["baseline", "cv", "1"], other_record) == expected

import pytest
import yaml

from pipeline.errors import InputError
from stages.orchestration.records.schema import Params
from stages.orchestration.records.validation import read_validated_yaml
from tests.projects import ROOT


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("seeds", 0, "seeds: got 0, expected a list. Write [0]."),
        ("models", "mmcap", "models: got 'mmcap', expected a list. Write [mmcap]."),
        ("captions", None, "captions: got None, expected `key: value` entries. Write {} for none."),
    ],
)
def test_wrong_type_error_names_file_key_and_fix(tmp_path, key, value, message):
    params_file = tmp_path / "params.yaml"
    params_file.write_text(yaml.safe_dump(yaml.safe_load((ROOT / "params.yaml").read_text()) | {key: value}))
    with pytest.raises(InputError) as error:
        read_validated_yaml(Params, params_file)
    assert str(error.value) == f"{params_file}: {message}"

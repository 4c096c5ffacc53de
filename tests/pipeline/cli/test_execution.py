import pytest
from pydantic import TypeAdapter

from pipeline.errors import InputError
from pipeline.project.execution_options import ExecutionOptions, SlurmOptions


@pytest.fixture
def parse_arguments(run_cli, monkeypatch):
    def run_without_pipeline(*arguments):
        calls = []
        monkeypatch.setattr("pipeline.cli.execution.exec_project_module", lambda *call: calls.append(call))
        run_cli("run", *arguments)
        ((_, (options, *targets)),) = calls
        return targets, TypeAdapter(ExecutionOptions).validate_json(options)

    return run_without_pipeline


def test_slurm_options_become_sbatch_options(parse_arguments):
    arguments = (
        "finetune --executor slurm --time 2:00:00 --gpus 0 --sbatch gres=gpu:h100:1 --sbatch exclusive"
    )
    sbatch_options = {"time": "2:00:00", "gres": "gpu:h100:1", "exclusive": True}
    expected_options = ExecutionOptions(slurm=SlurmOptions(gpus=0, sbatch=sbatch_options))
    assert parse_arguments(*arguments.split()) == (["finetune"], expected_options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--gpus", "2"], "require --executor slurm"),
        (["--executor", "slurm", "--partition", "a\nb"], "on one line"),
    ],
)
def test_invalid_slurm_option_is_rejected(parse_arguments, arguments, message):
    with pytest.raises(InputError, match=message):
        parse_arguments(*arguments)

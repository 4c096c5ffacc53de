"""The vision-language model in the shared trainer."""

import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from benchmarks.random_data import generate_datasets
from pipeline.training.config import FinetuningConfig
from pipeline.training.finetune import FinetuningJob, finetune_model
from tests.model_factory import ModelFactory
from tests.pipeline.training.helpers import create_cpu_context, run_on_two_processes


def train_model(checkpoints, directory, log_metrics=lambda *_: None, runtime=None, **settings):
    factory = ModelFactory(checkpoints, directory)
    config = FinetuningConfig(
        **{"steps": 4, "validations": 1, "batch_size": 4, "together": 2, "learning_rate": 1e-3} | settings,
        precision="fp32",
    )
    context = create_cpu_context(config, directory / "resume", log_metrics, log_every=1, **runtime or {})
    _, dataset = generate_datasets(directory / str(context.accelerator.process_index), 6, 32, 1000)
    job = FinetuningJob(lambda _: factory.create_model("vlm"), True, dataset, config, seed=0)
    finetune_model(job, context, directory)
    return load_file(directory / "final/model.safetensors")


@pytest.fixture(scope="module")
def expected_weights(checkpoints, tmp_path_factory):
    return train_model(checkpoints, tmp_path_factory.mktemp("vlm"))


def test_checkpoint_omits_base_model_and_resume_is_exact(checkpoints, tmp_path, expected_weights):
    def interrupt_training(step, metrics):
        if step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_model(checkpoints, tmp_path, interrupt_training, {"checkpoint_minutes": 0})
    assert torch.load(tmp_path / "resume/step-000000002/pytorch_model.bin").keys() == expected_weights.keys()
    torch.testing.assert_close(train_model(checkpoints, tmp_path), expected_weights, rtol=0, atol=0)


def test_memory_and_compile_settings_do_not_change_weights(checkpoints, tmp_path, expected_weights):
    weights = train_model(
        checkpoints, tmp_path, runtime={"compile": True}, accumulate=2, gradient_checkpointing=True
    )
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=1e-4)
    assert weights["projector.weight"].abs().max() > 1e-3


def test_zero_epochs_save_the_initial_weights(checkpoints, model_factory, tmp_path):
    weights = train_model(checkpoints, tmp_path, steps=None, epochs=0)
    torch.testing.assert_close(weights, dict(model_factory.create_model("vlm").state_dict()), rtol=0, atol=0)


@pytest.mark.slow
def test_two_processes_with_workers_match_one(checkpoints, tmp_path, expected_weights):
    run_on_two_processes("tests.pipeline.models.vlm.test_training", checkpoints, tmp_path)
    weights = load_file(tmp_path / "final/model.safetensors")
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=1e-4)


if __name__ == "__main__":
    train_model(*map(Path, sys.argv[1:]), runtime={"processes": 2, "workers": 1})

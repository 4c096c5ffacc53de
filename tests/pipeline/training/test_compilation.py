"""The trainer with `runtime.compile`, and its check of the compiled step against the eager one."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from accelerate.utils import TorchDynamoPlugin

from pipeline.data.batching.batches import TensorBatch, padded_field
from pipeline.training import hardware
from pipeline.training.config import TrainingConfig
from pipeline.training.sampler import GroupedBatchSampler
from pipeline.training.trainer import Trainer
from tests.model_factory import create_caption_inputs, create_question_samples
from tests.pipeline.training.helpers import create_cpu_context


@dataclass(frozen=True, kw_only=True)
class ValueBatch(TensorBatch):
    values: torch.Tensor = padded_field(0)


class Regression(torch.nn.Module):
    """`compiled_error` is applied to the loss only while compiling, to simulate a compiler's error."""

    def __init__(self, dropout, compiled_error):
        super().__init__()
        self.weight, self.dropout, self.compiled_error = (
            torch.nn.Parameter(torch.ones(256)),
            dropout,
            compiled_error,
        )

    def forward(self, batch):
        outputs = torch.nn.functional.dropout(batch.values[:, None] * self.weight, self.dropout)
        loss = (outputs - 3 * batch.values[:, None]).square().sum()
        return {"loss": self.compiled_error(loss) if torch.compiler.is_compiling() else loss}


@dataclass
class CallbackTask:
    create_batch: object
    sampler = GroupedBatchSampler(np.arange(4), batch_size=4, seed=0)

    def validate(self, model, accelerator):
        return None


def train_model(model, create_batch, directory, is_compiled, schedule_fraction=1.0, **overrides):
    config = TrainingConfig(steps=6, batch_size=4, learning_rate=0.01, precision="fp32", **overrides)
    context = create_cpu_context(config, directory, compile=is_compiled, log_every=1, checkpoint_minutes=0)
    trainer = Trainer(model, CallbackTask(create_batch), config, context)
    trainer.train(schedule_fraction)
    return trainer


def train_regression(directory, is_compiled, dropout=0.0, compiled_error=lambda loss: loss, **options):
    def create_batch(indices, step, seed):
        return ValueBatch(values=torch.linspace(1, 2, 3 + step + indices[0]))

    return train_model(Regression(dropout, compiled_error), create_batch, directory, is_compiled, **options)


def get_losses(trainer):
    return [metrics["train/loss"] for _, metrics in trainer.state.log_history if metrics]


@pytest.fixture
def tracing_backend(monkeypatch):
    """Trace without generating code, which takes seconds for each graph."""
    plugin = TorchDynamoPlugin(backend="eager", mode=None, fullgraph=True)
    monkeypatch.setattr(hardware, "create_dynamo_plugin", lambda *_: plugin)


@pytest.mark.parametrize("accumulate", [1, 2])
def test_compiled_run_matches_eager_run(tracing_backend, tmp_path, accumulate):
    eager, compiled = (train_regression(tmp_path / str(x), x, accumulate=accumulate) for x in (False, True))
    assert compiled.is_compiled and compiled.dataset.shapes and not eager.is_compiled
    assert get_losses(compiled) == pytest.approx(get_losses(eager))
    torch.testing.assert_close(compiled.model.weight, eager.model.weight)


def test_compile_setting_can_change_at_resume(tracing_backend, tmp_path):
    train_regression(tmp_path / "resumed", is_compiled=True, schedule_fraction=0.5)
    resumed, expected = (
        train_regression(tmp_path / name, is_compiled=False) for name in ("resumed", "eager")
    )
    torch.testing.assert_close(resumed.model.weight, expected.model.weight)


@pytest.mark.parametrize(
    ("compiled_error", "message"),
    [
        (lambda loss: 1.05 * loss, "5.00% in the loss"),
        (lambda loss: torch.nan * loss, "nan% in the loss"),
        (lambda loss: 0.7 * loss + 0.3 * loss.detach(), "0.00% in the loss, 30.00% in the gradient"),
        (lambda loss: torch._dynamo.graph_break(), "Unsupported"),
    ],
    ids=["loss", "nan", "gradient", "exception"],
)
def test_incorrect_compiled_step_falls_back_to_eager(
    tracing_backend, tmp_path, caplog, compiled_error, message
):
    trainer = train_regression(tmp_path / "fallback", True, 0.5, compiled_error)
    assert "Training without compilation" in caplog.text and message in caplog.text
    assert trainer.model.weight.equal(train_regression(tmp_path / "eager", False, 0.5).model.weight)


def test_compilation_is_default_only_on_cuda(tmp_path):
    config = TrainingConfig(steps=1, batch_size=1, learning_rate=1, precision="fp32")
    assert not create_cpu_context(config, tmp_path).is_compiled
    assert hardware.create_dynamo_plugin(torch.device("cuda"), 1).to_kwargs() == {
        "backend": "inductor",
        "options": {"triton.cudagraphs": True, "fallback_random": True},
        "fullgraph": True,
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", ["stage_one", "kg_cmi"])
def test_inductor_step_passes_check_with_dropout(model_factory, tmp_path, caplog, name):
    if name == "stage_one":
        model = model_factory.create_stage_one(adapter={"width": 16, "layers": 1, "heads": 2, "dropout": 0.1})
        batch = model.create_collator()(*create_caption_inputs())
    else:
        model = model_factory.create_model(name, dropout=0.1)
        batch = model.create_collator()(replace(create_question_samples(), is_compiled=True))
    with caplog.at_level(logging.INFO):
        trainer = train_model(model, lambda *_: batch, tmp_path, is_compiled=True)
    assert trainer.is_compiled, caplog.text
    assert get_losses(trainer)[-1] < get_losses(trainer)[0]

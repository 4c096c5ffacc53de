"""A resumed FSDP run on two CPU ranks produces the same weights as an uninterrupted single-process run."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch

from pipeline.training.config import TrainingConfig
from pipeline.training.sampler import GroupedBatchSampler
from pipeline.training.trainer import Trainer
from tests.pipeline.training.fsdp_on_cpu import enable_fsdp_on_cpu
from tests.pipeline.training.helpers import create_cpu_context, run_on_two_processes


class TiedModel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = torch.nn.Embedding(12, 4), torch.nn.Linear(4, 12, bias=False)
        self.head.weight = self.embedding.weight
        self.unused = torch.nn.Linear(2, 2)

    def forward(self, input_ids):
        return {
            "loss": torch.nn.functional.cross_entropy(self.head(self.embedding(input_ids)), 11 - input_ids)
        }


class TokenTask:
    sampler = GroupedBatchSampler(np.arange(12), batch_size=4, seed=0)

    def create_batch(self, indices, step, seed):
        return torch.tensor(indices)

    def validate(self, model, accelerator):
        return None


def train_model(directory, interrupt_step=None):
    def raise_at_step(step, metrics):
        if step == interrupt_step:
            raise InterruptedError

    torch.manual_seed(0)
    config = TrainingConfig(steps=6, batch_size=4, accumulate=2, learning_rate=0.1, precision="fp32")
    context = create_cpu_context(config, directory, raise_at_step, log_every=1, checkpoint_minutes=0)
    model = TiedModel()
    trainer = Trainer(model, TokenTask(), config, context)
    first_step = trainer.state.step
    with suppress(InterruptedError):
        trainer.train()
    return {"weights": model.state_dict(), "first_step": first_step, "is_sharded": trainer.is_sharded}


@pytest.mark.slow
def test_fsdp_resumes_with_tied_and_unused_parameters(tmp_path):
    run_on_two_processes("tests.pipeline.training.test_sharding", tmp_path)
    result = torch.load(tmp_path / "result.pt")
    assert result["is_sharded"] and result["first_step"] == 3
    torch.testing.assert_close(result["weights"], train_model(tmp_path / "single")["weights"])


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with enable_fsdp_on_cpu():
        train_model(Path(sys.argv[1], "sharded"), interrupt_step=4)
        result = train_model(Path(sys.argv[1], "sharded"))
    if os.environ["RANK"] == "0":
        torch.save(result, Path(sys.argv[1], "result.pt"))

"""A training stage that needs no data: two identical folds of a linear regression with dropout."""

import logging
import os
import signal
import socket
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from safetensors.torch import save_file

from pipeline.training.config import TrainingConfig
from pipeline.training.sampler import GroupedBatchSampler
from pipeline.training.trainer import Trainer
from stages.shared.folds import train_fold
from stages.shared.training_context import open_training_context

CONFIG = TrainingConfig(steps=20, batch_size=4, learning_rate=0.1, precision="fp32", validations=1)
EVENT_STEP = 6  # 0-based


def wait_for_signal():
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno())
    Path("waiting").touch()
    reader.recv(1)
    signal.set_wakeup_fd(-1)


class Regression(torch.nn.Linear):
    def forward(self, batch):
        if batch.event == "wait_for_signal":
            wait_for_signal()
        if batch.event == "raise_in_rank":
            raise ValueError("raised in a rank")
        return {"loss": (super().forward(torch.nn.functional.dropout(batch.x)) - 3 * batch.x).square().mean()}


@dataclass
class Batch:
    x: torch.Tensor
    event: str | None

    def to(self, device):
        return self


@dataclass
class RegressionTask:
    event: str | None
    sampler = GroupedBatchSampler(np.arange(12), batch_size=4, seed=0)

    def create_batch(self, indices, step, seed):
        event = self.event if step == EVENT_STEP else None
        if event == "raise_in_worker":
            raise ValueError("raised in a worker")
        return Batch(torch.tensor(indices).float()[:, None], event)

    def validate(self, model, accelerator):
        return None


def train_model(event, context, output_directory):
    torch.manual_seed(0)
    model = Regression(1, 1)
    Trainer(model, RegressionTask(event), CONFIG, context).train()
    if context.accelerator.is_main_process:
        output_directory.mkdir(parents=True, exist_ok=True)
        save_file(model.state_dict(), output_directory / "model.safetensors")


def run_stage(runtime, event):
    """Train folds 0 and 1. `event` occurs in rank 1, at EVENT_STEP of fold 1."""
    logging.basicConfig(stream=sys.stdout, level=logging.INFO)
    stage = SimpleNamespace(runtime=runtime, checkpoint_directory=Path("resume"))
    with open_training_context(stage, CONFIG, Path("curves")) as context:
        for fold in range(2):
            fold_event = event if (fold, os.environ["RANK"]) == (1, "1") else None
            train_fold(fold, partial(train_model, fold_event), context, Path(f"model-{fold}"))

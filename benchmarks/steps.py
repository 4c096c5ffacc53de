"""Run a few optimizer steps with each of a profile's models, to check that it fits in memory and trains.

python -m benchmarks.steps PROFILE
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch

from pipeline.training.optimizer import apply_tuning_config, set_training_mode
from pipeline.training.trainer import Trainer

from .harness import measure_seconds, require
from .torch_utils import DEVICE
from .training import run_candidate_step
from .training_setup import SECTION_NAMES, STEP_COUNT, create_training_setup


@torch.no_grad()
def compute_first_batch_loss(trainer: Trainer) -> float:
    return trainer.model.eval()(trainer.dataset[0][0].to(DEVICE))["loss"].item()


def run_steps(section_name: str, profile: str) -> None:
    torch.manual_seed(0)
    with TemporaryDirectory() as directory:
        training_setup = create_training_setup(section_name, profile, Path(directory))
        config = training_setup.config.model_copy(update={"steps": 10**4, "warmup": 0})
        with apply_tuning_config(training_setup.model, config):
            trainer = training_setup.create_trainer(training_setup.create_tasks(config).candidate, config)
            initial_loss = compute_first_batch_loss(trainer)
            set_training_mode(training_setup.model)
            workload = partial(run_candidate_step, trainer, iter(range(STEP_COUNT)))
            step_seconds = median(measure_seconds(workload) for _ in range(STEP_COUNT))
            final_loss = compute_first_batch_loss(trainer)
            parameter_count = sum(p.numel() for p in training_setup.model.parameters() if p.requires_grad)
    print(
        f"{section_name:10}{parameter_count / 1e6:6.0f} M trainable{step_seconds:9.2f} s per step   "
        f"loss {initial_loss:.2f} to {final_loss:.2f}"
    )
    require(final_loss < initial_loss, f"{section_name}: the loss on the first batch did not decrease.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile", help="a profile other than the project's uses a graph of the paper's size")
    profile = parser.parse_args().profile
    for section_name in SECTION_NAMES:
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            executor.submit(run_steps, section_name, profile).result()


if __name__ == "__main__":
    main()

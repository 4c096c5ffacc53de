"""The training loop shared by `pretrain` and `finetune`."""

import copy
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedType
from accelerate.utils import DynamoBackend
from torch import Tensor, nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from ..errors import InputError
from ..runtime import RuntimeConfig
from .checkpointing import CheckpointManager, TrainerState
from .compilation import reset_gradients, select_execution, verify_compiled_step
from .config import TrainingConfig
from .hardware import get_worker_count, select_attention_kernel
from .micro_batches import MicroBatchDataset, Task
from .optimizer import create_optimizer, create_scheduler, set_training_mode
from .progress import ProgressReporter
from .sharding import allow_unused_parameters, drop_unused_gradients
from .signals import defer_sigterm
from .workers import create_worker_context

logger = logging.getLogger(__name__)

CHECKPOINT_COPY_COUNT = 4  # the weights, the best weights, and AdamW's two moments


@dataclass(frozen=True)
class TrainingContext:
    """The execution environment of a run, which does not affect its objective."""

    accelerator: Accelerator
    runtime: RuntimeConfig
    checkpoint_directory: Path  # specific to the run's settings, data and code
    log_metrics: Callable[[int, dict[str, float]], None]

    @property
    def is_compiled(self) -> bool:
        return self.accelerator.state.dynamo_plugin.backend != DynamoBackend.NO


class Trainer:
    def __init__(
        self, model: nn.Module, task: Task, config: TrainingConfig, context: TrainingContext
    ) -> None:
        self.task, self.config, self.context = task, config, context
        self.accelerator = accelerator = context.accelerator
        self.total_steps = config.get_total_steps(task.sampler.row_count)
        self.dataset = MicroBatchDataset(
            task, config.accumulate, accelerator.num_processes, accelerator.process_index
        )
        self.trainable_names = [
            name for name, parameter in model.named_parameters() if parameter.requires_grad
        ]
        # Under FSDP, training uses a sharded copy, and validation uses the unsharded `model`.
        self.is_sharded = accelerator.distributed_type == DistributedType.FSDP
        self.model, training_model = model, copy.deepcopy(model) if self.is_sharded else model
        self.model.to(accelerator.device)
        accelerator.free_memory()  # release any earlier run's model, or checkpoints would include it
        self.wrapped_model, self.optimizer = accelerator.prepare(
            training_model, create_optimizer(training_model, config)
        )
        if self.is_sharded:
            logger.info("Parameters and optimizer state are sharded with FSDP")
            allow_unused_parameters(self.wrapped_model, self.optimizer)
        self.parameters = [
            parameter for parameter in self.wrapped_model.parameters() if parameter.requires_grad
        ]
        checkpoint_bytes = CHECKPOINT_COPY_COUNT * sum(4 * parameter.numel() for parameter in self.parameters)
        self.checkpoints = CheckpointManager(
            context.checkpoint_directory, accelerator, context.runtime.checkpoint_minutes, checkpoint_bytes
        )
        self.state, self.best_weights = self.checkpoints.restore_latest()
        self.scheduler = create_scheduler(self.optimizer, config, self.total_steps, self.state.step)
        self.pending_losses: dict[str, list[Tensor]] = defaultdict(list)
        for name, values in self.state.pending_losses.items():
            self.pending_losses[name] += torch.tensor(values, device=accelerator.device).unbind()
        self.is_compiled = False  # true once `compile_step` has verified the compiled step

    def train(self, schedule_fraction: float = 1.0) -> TrainerState:
        """Train for `schedule_fraction` of the steps, then load the weights that `config.keep` selects."""
        state, runtime, accelerator = self.state, self.context.runtime, self.accelerator
        last_step = max(1, round(schedule_fraction * self.total_steps))
        validation_count = self.config.validations or math.ceil(
            self.total_steps / self.task.sampler.steps_per_epoch
        )
        validation_steps = {
            round(self.total_steps * (i + 1) / validation_count) for i in range(validation_count)
        } | {last_step}
        if state.step:
            logger.info("Resuming at step %d of %d", state.step, last_step)
        for step, metrics in state.log_history:
            self.context.log_metrics(step, metrics)

        set_training_mode(self.wrapped_model)
        supports_compilation = getattr(self.model, "supports_compilation", True)
        if self.context.is_compiled and supports_compilation and state.step < last_step:
            with self.explain_out_of_memory():
                self.compile_step()
        progress = ProgressReporter(state.step, last_step, accelerator.is_main_process)
        with defer_sigterm() as sigterm:
            for batches in self.create_data_loader(last_step):
                self.run_step(batches)
                is_log_step = state.step in validation_steps or state.step % runtime.log_every == 0
                progress.update(state.step, self.log_losses() if is_log_step else None)
                if state.step in validation_steps:
                    self.run_validation()
                # Processes synchronize only at log steps, but a single process can stop after any step.
                if is_log_step or (sigterm.is_set() and accelerator.num_processes == 1):
                    is_due = self.checkpoints.is_due(is_last_step=state.step == last_step)
                    flags = torch.tensor([is_due, sigterm.is_set()], device=accelerator.device).float()
                    is_due, is_terminating = accelerator.reduce(flags).bool().tolist()
                    if is_due or is_terminating:
                        self.save_checkpoint()
                    if is_terminating:
                        logger.info(
                            "Terminated. `dvc repro` resumes from the checkpoint of step %d.", state.step
                        )
                        sigterm.set()
                        break
        self.model.load_state_dict(self.best_weights, strict=False)
        self.model.eval()
        return state

    def compile_step(self) -> None:
        """Switch to fixed shapes and the compiled step, unless that fails or differs from the eager step."""
        torch.compiler.reset()  # graphs of earlier folds would count towards the recompilation limit
        padded_dataset = self.dataset.fit_shapes(self.total_steps)
        batch = padded_dataset[self.state.step][0].to(self.accelerator.device)
        assert padded_dataset.shapes
        padded_dataset.shapes.mark_dynamic_axes(batch)

        def run_pass(seed: int) -> Tensor:
            with self.accelerator.no_sync(self.wrapped_model):
                return self.compute_gradients(batch, seed)["loss"]

        self.is_compiled = verify_compiled_step(run_pass, self.parameters, self.accelerator)
        if self.is_compiled:
            self.dataset = padded_dataset

    def save_checkpoint(self) -> None:
        loss_values = {
            name: torch.stack(values).float().tolist() for name, values in self.pending_losses.items()
        }
        self.check_finite(chain(*loss_values.values()))
        self.state.pending_losses = loss_values
        self.checkpoints.save_checkpoint(self.state, self.best_weights)

    def create_data_loader(self, last_step: int) -> DataLoader:
        worker_count = get_worker_count(self.context.runtime, self.accelerator)
        logger.info("DataLoader workers: %d", worker_count)
        return DataLoader(
            self.dataset,
            batch_size=None,
            sampler=range(self.state.step, last_step),
            num_workers=worker_count,
            multiprocessing_context=create_worker_context(type(self.task).__module__)
            if worker_count
            else None,
            pin_memory=self.accelerator.device.type == "cuda",
        )

    def run_step(self, batches: list[Any]) -> None:
        """Accumulate the gradients of the micro-batches `batches`, and update the weights."""
        accelerator, model = self.accelerator, self.wrapped_model
        seeds, is_accumulating = self.dataset.get_seeds(self.state.step), len(batches) > 1
        with self.explain_out_of_memory():
            batches = [batch.to(accelerator.device) for batch in batches]
            if is_accumulating and getattr(self.model, "uses_in_batch_negatives", False):
                batches = self.attach_negatives(batches, seeds)
            if self.is_compiled and is_accumulating and self.parameters[0].grad is None:
                reset_gradients(self.parameters)
            for batch, seed in zip(batches, seeds, strict=True):
                sync_context = nullcontext() if batch is batches[-1] else accelerator.no_sync(model)
                with sync_context, select_execution(self.is_compiled):
                    losses = self.compute_gradients(batch, seed, 1 / len(batches))
                for name, value in losses.items():
                    self.pending_losses[name].append(value)
            if self.is_sharded:
                drop_unused_gradients(model)
            gradient_norm = accelerator.clip_grad_norm_(self.parameters, self.config.clip)
            self.pending_losses["gradient_norm"].append(gradient_norm)
            self.optimizer.step()
        self.scheduler.step()
        self.optimizer.zero_grad(set_to_none=not (self.is_compiled and is_accumulating))
        self.state.step += 1

    def compute_gradients(self, batch: Any, seed: int, weight: float = 1.0) -> dict[str, Tensor]:
        """Add the gradient of `weight` times the loss, using the dropout `seed`. Return the loss terms."""
        torch.manual_seed(seed)
        with select_attention_kernel(self.accelerator):
            with self.accelerator.autocast():
                losses = self.wrapped_model(batch)
            # A CUDA graph's next replay overwrites its outputs.
            copies = {name: value.detach().clone() for name, value in losses.items()}
            self.accelerator.backward(weight * losses["loss"])
        return copies

    @contextmanager
    def explain_out_of_memory(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if "out of memory" not in str(error) and "can't allocate memory" not in str(error):
                raise
            raise InputError(
                f"Out of memory at step {self.state.step + 1}. In the profile's training section, raise "
                f"accumulate (now {self.config.accumulate}) to split the batch of {self.config.batch_size}, "
                "or set gradient_checkpointing: true. Neither changes the objective."
            ) from error

    @torch.no_grad()
    def attach_negatives(self, batches: list[Any], seeds: list[int]) -> list[Any]:
        """Attach the other micro-batches' embeddings to each of `batches`, using the dropout `seeds`.

        This costs one more forward pass, and makes the loss and its gradient independent of `accumulate`.
        """
        embeddings = []
        for batch, seed in zip(batches, seeds, strict=True):
            torch.manual_seed(seed)
            with (
                select_execution(False),
                select_attention_kernel(self.accelerator),
                self.accelerator.autocast(),
            ):
                embeddings.append(self.wrapped_model(batch, embeddings_only=True))
        return [
            replace(batch, negatives=embeddings[:i] + embeddings[i + 1 :]) for i, batch in enumerate(batches)
        ]

    def log_losses(self) -> float:
        """Log and return the mean loss since the last call."""
        means = torch.stack([torch.stack(values).float().mean() for values in self.pending_losses.values()])
        metrics = dict(zip(self.pending_losses, self.accelerator.reduce(means, "mean").tolist(), strict=True))
        self.pending_losses.clear()
        self.check_finite(metrics.values())
        self.log_metrics("train", metrics)
        return metrics["loss"]

    def check_finite(self, values: Iterable[float]) -> None:
        """Raise InputError for non-finite `values`, so that a diverged state is never checkpointed."""
        if not all(map(math.isfinite, values)):
            raise InputError(
                f"The loss or its gradient was not finite by step {self.state.step}. Lower "
                "learning_rate or set precision: fp32 in the profile. The last finite checkpoint, if any, "
                f"is in {self.context.checkpoint_directory}."
            )

    def run_validation(self) -> None:
        weights = self.accelerator.get_state_dict(self.wrapped_model)
        if self.is_sharded:  # the full state is gathered on the main process only
            self.model.load_state_dict(weights or {}, strict=False)
            for parameter in self.model.parameters():
                torch.distributed.broadcast(parameter.data, src=0)
        with torch.no_grad(), self.accelerator.autocast():
            result = self.task.validate(self.model.eval(), self.accelerator)
        set_training_mode(self.wrapped_model)

        state, (score, metrics) = self.state, result or (0.0, {})
        # A tie selects the later step, so the last step is selected if there are no validation rows.
        if self.config.keep == "last" or state.best_score is None or score >= state.best_score:
            state.best_step, state.best_score = state.step, score
            parameters = dict(self.model.named_parameters())
            self.best_weights = {
                name: parameters[name].detach().to("cpu", copy=True).contiguous()
                for name in self.trainable_names
            }
        if metrics and self.accelerator.is_main_process:
            summary = ", ".join(f"{name} {value:.1f}" for name, value in metrics.items())
            tqdm.write(f"Step {state.step} of {self.total_steps}, validation: {summary}")
        self.log_metrics("validation", metrics)

    def log_metrics(self, split: str, metrics: dict[str, float]) -> None:
        log_entry = self.state.step, {f"{split}/{name}": value for name, value in metrics.items()}
        self.state.log_history.append(log_entry)
        self.context.log_metrics(*log_entry)

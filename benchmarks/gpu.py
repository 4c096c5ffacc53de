"""Test the hardware: train, resume, save and query the papers' models, and time them against baselines."""

import shutil
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from pydantic import ValidationError

from pipeline.devices import select_device
from pipeline.errors import InputError
from pipeline.inference import VQAPipeline
from pipeline.json_io import write_json
from pipeline.models.base import ModelResources
from pipeline.postprocessing.predictor import Predictor
from pipeline.registry import POSTPROCESSING_KEYS, get_config_class, get_model_class
from pipeline.runtime import RuntimeConfig
from pipeline.training.finetune import FinetuningJob, finetune_model
from pipeline.training.hardware import create_accelerator
from pipeline.training.phases import FINAL
from pipeline.training.pretrain import pretrain_model
from pipeline.training.trainer import TrainingContext
from stages.orchestration.records.schema import Profile

from .harness import ResultRow, require
from .random_checkpoints import create_paper_profile
from .random_data import generate_datasets, generate_zipf_graph
from .random_vlm import write_random_vlm
from .training_runs import RunTimer

TRAINING_ROW_COUNTS = {"slake": 4919, "vqa_rad": 3064}  # the training set sizes in both papers
PAPER_DISK_GB = 30
HEADER = (
    "Model     Compiled      Step  vs plain  vs eager  Matmul   Memory  Startup  Checkpoint     Steps"
    "  Projected"
)
ROW_FORMAT = (
    "{name:10}{is_compiled!s:8}{step_ms:7.1f} ms{plain_ratio:9.1f}×{eager_ratio:9.1f}×{matmul_fraction:8.0%}"
    "{peak_gb:6.1f} GB{startup_seconds:7.0f} s{checkpoint_seconds:10.1f} s{schedule_steps:10,}"
    "{projected_hours:9.2f} h"
)


def check_machine(
    names: Sequence[str], profile_size: str, device_setting: str, json_file: Path | None
) -> None:
    try:
        runtime = RuntimeConfig(device=device_setting)
    except ValidationError as error:
        sys.exit(f"--device: {error.errors()[0]['msg']}.")
    try:
        device = select_device(runtime.device)
        with TemporaryDirectory(prefix="kgvqa-") as directory:
            if profile_size == "paper":
                _check_requirements(device, Path(directory))
            rows = run_models(names, profile_size == "tiny", runtime, Path(directory))
    except InputError as error:
        sys.exit(str(error))
    device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(f"\n{device_name}, torch {torch.__version__}, size {profile_size}\n{HEADER}")
    print(*(ROW_FORMAT.format(**row) for row in rows), sep="\n")
    hours = {row["name"]: row["projected_hours"] for row in rows}
    if {"pretrain", "mmcap"} <= hours.keys():
        print(f"Pretraining and MMCAP: {hours['pretrain'] + hours['mmcap']:.2f} h. The paper reports 36 h.")
    print("Each model followed the plain baseline's loss curve, resumed from a checkpoint and was saved.")
    if json_file:
        write_json(json_file, rows)


def _check_requirements(device: torch.device, directory: Path) -> None:
    if device.type != "cuda":
        raise InputError(f"--size paper needs a CUDA GPU, but the device is {device}. Use --size tiny.")
    if not find_spec("timm"):
        raise InputError("The papers' ResNet needs timm, which is not installed. Run `make install-gpu`.")
    if (free_gb := shutil.disk_usage(directory).free // 10**9) < PAPER_DISK_GB:
        raise InputError(
            f"{directory.parent} has {free_gb} GB free, and the checkpoints need {PAPER_DISK_GB}. Set TMPDIR "
            "to a directory on a larger disk."
        )


def run_models(
    names: Sequence[str], is_tiny: bool, runtime: RuntimeConfig, directory: Path
) -> list[ResultRow]:
    torch.manual_seed(0)
    sections = create_paper_profile(directory / "checkpoints", is_tiny)
    if "vlm" in names:
        write_random_vlm(directory / "checkpoints/vlm", is_tiny, select_device(runtime.device))
        sections["vlm"]["model"] |= {"checkpoint": str(directory / "checkpoints/vlm")} | (
            {"size": 64} if is_tiny else {}
        )
    profile = Profile(**sections)
    graph = generate_zipf_graph(0.01 if is_tiny else 1.0)
    captions, questions = generate_datasets(
        directory, 8 if is_tiny else 128, profile.vision.size, len(graph.entities)
    )
    runtime = runtime.model_copy(update={"log_every": 1 if is_tiny else 10})
    resources = ModelResources(profile.vision, directory / "pretrain", directory / "graph.json")
    short_schedule = {"steps": (6 if is_tiny else 40) * runtime.log_every, "validations": 1}
    pretrain = partial(pretrain_model, profile.pretrain.model, profile.vision, graph=graph, dataset=captions)

    rows = []
    run_training: Callable[..., object]
    for name in names:
        print(f"Training {name}", flush=True)
        section, output_directory = getattr(profile, name), directory / name
        config = section.training.model_copy(update=short_schedule)
        if name == "pretrain":
            run_training, schedule_steps = partial(pretrain, config=config), section.training.steps
        else:
            settings = get_config_class(name)(**section.model.model_dump(exclude=POSTPROCESSING_KEYS))
            if settings.uses_stage_one and not resources.stage_one_directory.exists():
                no_training = profile.pretrain.training.model_copy(update={"epochs": 0})
                context = TrainingContext(create_accelerator(config, runtime), runtime, directory, print)
                pretrain(config=no_training, context=context, output_directory=resources.stage_one_directory)
            create_model = partial(get_model_class(name).create, settings, resources=resources)
            job = FinetuningJob(create_model, True, questions, config, seed=0)
            run_training = partial(finetune_model, job)
            schedule_steps = sum(
                section.training.resolve_for_format(data_format).get_total_steps(row_count)
                for data_format, row_count in TRAINING_ROW_COUNTS.items()
            )
        run_training = partial(run_training, output_directory=output_directory)
        row = RunTimer(run_training, config, runtime, directory / "resume").compare_runs()
        if name != "pretrain":
            network = get_model_class(name).from_pretrained(output_directory / FINAL)
            Predictor(network, network.create_collator()).save_pretrained(output_directory / "model")
            check_inference(output_directory / "model", questions.images["content"][0], runtime.device)
        hours = (row["startup_seconds"] + row["step_ms"] / 1000 * schedule_steps) / 3600
        rows.append({"name": name, **row, "schedule_steps": schedule_steps, "projected_hours": hours})
    return rows


def check_inference(model_directory: Path, image: bytes, device_setting: str) -> None:
    """Load the model and run `explain`. `image` is a training image, so `confidence` must be in [0, 1]."""
    vqa_pipeline = VQAPipeline(model_directory, device_setting)
    explanation = vqa_pipeline.explain(image, "w5 w6 w7")
    confidence = explanation.answer.confidence
    is_probability = confidence is not None and 0 <= confidence <= 1
    require(is_probability, f"{model_directory.name}: the answer's confidence is {confidence}.")
    require(np.isfinite(explanation.heat).all(), f"{model_directory.name}: the heatmap is not finite.")

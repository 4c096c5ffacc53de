"""Time the profile's `vlm` against TRL's `SFTTrainer`, and against transformers' batched `generate`.

Each workload starts from image files and a loaded checkpoint, and covers all the questions of a random sample
of images, so that it has the dataset's number of questions for each image.
"""

import copy
import math
from collections.abc import Iterator
from functools import partial, wraps
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import polars as pl
import torch
from PIL import Image

from pipeline.data.batching.batches import TrainingExamples
from pipeline.data.images.image_cache import load_pixels
from pipeline.devices import select_device, supports_bf16
from pipeline.models.base import ModelResources
from pipeline.models.prediction import BATCH_SIZE
from pipeline.models.vlm.checkpoint import load_network, load_processor
from pipeline.models.vlm.config import VLMConfig
from pipeline.models.vlm.model import VLM, cast_parameters
from pipeline.models.vlm.template import render_chat
from pipeline.paths import ARTIFACTS
from pipeline.postprocessing.predictor import Predictor
from pipeline.registry import POSTPROCESSING_KEYS
from pipeline.runtime import RuntimeConfig
from pipeline.training.finetune import FinetuningJob, QuestionDataset, finetune_model
from pipeline.training.hardware import create_accelerator
from pipeline.training.phases import FINAL
from pipeline.training.trainer import TrainingContext
from stages.shared.images import read_located_images

from .harness import ResultRow, compare_timings, require
from .inference import check_answers_match, run_candidate
from .project import read_params, read_profile, read_split_rows

IMAGE_COUNT = 12


def benchmark_vlm(profile_name: str | None) -> Iterator[ResultRow]:
    profile, dataset = read_profile(profile_name), next(iter(read_params().datasets))
    settings = VLMConfig(
        **profile.vlm.model.model_dump(exclude={*POSTPROCESSING_KEYS, "facts", "instruction"})
    )
    config = profile.vlm.training.model_copy(update={"epochs": 1, "steps": None, "refit": False})
    (train_rows, rows), images = (
        [sample_rows(dataset, split) for split in ("train", "validation")],
        read_located_images("questions", dataset),
    )
    resources = ModelResources(profile.vision, ARTIFACTS.stage_one, ARTIFACTS.get_organ_graph(dataset))
    model = VLM.create(settings, TrainingExamples.from_rows(train_rows), resources).to(select_device())
    network, processor = (
        load_network(model.base_directory),
        load_processor(model.base_directory, settings.size),
    )
    cast_parameters(list(network.to(model.device).parameters()), model.device)

    with TemporaryDirectory() as directory:

        def train_candidate() -> int:
            steps, runtime = [], RuntimeConfig(checkpoint_minutes=math.inf)
            context = TrainingContext(
                create_accelerator(config, runtime),
                runtime,
                Path(mkdtemp(dir=directory)),  # a shared one would resume the previous repetition
                lambda step, metrics: steps.append(step),
            )
            questions = QuestionDataset(train_rows, images, {})
            finetune_model(
                FinetuningJob(lambda _: copy.deepcopy(model), True, questions, config, 0),
                context,
                Path(directory),
            )
            return max(steps)

        yield from compare_timings(
            "vlm",
            f"an epoch, {train_rows.height} questions",
            train_candidate,
            {
                "TRL": partial(
                    train_with_trl,
                    network,
                    processor,
                    settings,
                    config,
                    train_rows.join(images, on="image"),
                    directory,
                )
            },
            lambda actual, expected: require(
                actual == expected, f"{actual} steps, against TRL's {expected}."
            ),
        )
        # An untrained model answers in sentences, so answering is timed with the weights of that epoch.
        model = VLM.from_pretrained(Path(directory, FINAL)).to(model.device)
    yield from compare_timings(
        "vlm",
        f"answering {rows.height} questions",
        partial(run_candidate, Predictor(model, model.create_collator()), rows, images),
        {
            "Batched generate": partial(
                generate_answers,
                merge_weights(model, network),
                processor,
                model,
                rows.join(images, on="image", maintain_order="left"),
            )
        },
        check_answers_match,
    )


def sample_rows(dataset: str, split: str) -> pl.DataFrame:
    rows = read_split_rows(dataset, split).unique("id", maintain_order=True)
    images = rows["image"].unique().sort()
    return rows.filter(pl.col("image").is_in(images.sample(min(IMAGE_COUNT, len(images)), seed=0).implode()))


def load_images(rows: pl.DataFrame, size: int) -> list[Image.Image]:
    return [Image.fromarray(load_pixels(row, size).transpose(1, 2, 0)) for row in rows.to_dicts()]


def train_with_trl(
    network: Any, processor: Any, settings: VLMConfig, config: Any, rows: pl.DataFrame, directory: str
) -> int:
    """Train one epoch with the same LoRA, batch size and precision, and return the step count."""
    from datasets import Dataset
    from peft import LoraConfig
    from trl import SFTConfig, SFTTrainer

    examples = {
        "image": load_images(rows, settings.size),
        "prompt": [[{"role": "user", "content": text}] for text in rows["question"]],
        "completion": [[{"role": "assistant", "content": text}] for text in rows["answer"]],
    }
    decoder_layers = set(network.get_decoder().modules())
    targets = [
        n for n, m in network.named_modules() if isinstance(m, torch.nn.Linear) and m in decoder_layers
    ]
    arguments = SFTConfig(
        directory,
        num_train_epochs=1,
        per_device_train_batch_size=config.batch_size,
        learning_rate=config.learning_rate,
        bf16=supports_bf16(network.device),
        use_cpu=network.device.type == "cpu",
        activation_checkpointing=config.gradient_checkpointing,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    lora_config = LoraConfig(r=settings.lora_rank, lora_alpha=2 * settings.lora_rank, target_modules=targets)
    trainer = SFTTrainer(
        copy.deepcopy(network),
        arguments,
        train_dataset=Dataset.from_dict(examples),
        processing_class=processor,
        peft_config=lora_config,
    )
    output = trainer.train()
    require(math.isfinite(output.training_loss), f"TRL's loss is {output.training_loss}.")
    return output.global_step


@torch.no_grad()
def merge_weights(model: VLM, network: Any) -> Any:
    """Add the LoRA and projector weights of `model` to `network`, the fastest form for `generate`."""
    for name, layer in model.language_model.network.named_modules():
        if hasattr(layer, "get_delta_weight"):
            network.get_decoder().get_submodule(name).weight += layer.get_delta_weight("default")
    get_image_features = network.base_model.get_image_features

    @wraps(get_image_features)  # `generate` reads the signature
    def project_features(*arguments: Any, **options: Any) -> Any:
        output = get_image_features(*arguments, **options)
        tokens = [x + model.projector(x.float()).to(x.dtype) for x in output.pooler_output]
        output.pooler_output = torch.stack(tokens) if torch.is_tensor(output.pooler_output) else tokens
        return output

    network.base_model.get_image_features = project_features
    return network


def generate_answers(network: Any, processor: Any, model: VLM, rows: pl.DataFrame) -> list[str]:
    answers = []
    for chunk in rows.iter_slices(BATCH_SIZE):
        inputs = processor(
            text=[render_chat(processor, question) for question in chunk["question"]],
            images=[[image] for image in load_images(chunk, model.config.size)],
            add_special_tokens=False,
            padding=True,
            padding_side="left",
            return_tensors="pt",
        ).to(network.device, dtype=network.dtype)
        output_ids = network.generate(
            **inputs,
            max_new_tokens=model.config.answer_tokens,
            do_sample=False,
            eos_token_id=model.language_model.eos_token_ids,
        )
        answers += processor.batch_decode(
            output_ids[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True
        )
    return [answer.strip() for answer in answers]

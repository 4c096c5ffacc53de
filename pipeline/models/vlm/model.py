"""A pretrained vision-language model with a frozen vision tower, and LoRA on its language model."""

from collections.abc import Sequence
from itertools import batched, chain
from pathlib import Path
from random import Random
from typing import Any, Self

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from PIL import Image
from torch import Tensor, nn
from transformers import AutoConfig

from ...data.batching.batches import ImageBatch, QuestionSamples, TrainingExamples
from ...devices import supports_bf16
from ...errors import InputError
from ...modules.backbone_config import VisionConfig
from ...modules.backbones import BackboneLoader
from ...modules.vision_encoder import VisionEncoder
from ..base import Candidate, ModelResources, VQAModel
from .checkpoint import identify_checkpoint, load_network, load_processor, locate_checkpoint
from .collator import VLMBatch, VLMCollator, sample_facts
from .config import VLMConfig, VLMModelConfig
from .decoder import PackedDecoder
from .template import ChatTemplate, process_prompt
from .tower import VisionTower

FACT_POOL_SIZE = 1000
PROBE_QUESTIONS = ["Which organ is the largest one in this image?", "Is it a CT?"]
TOLERANCES = {torch.float32: 1e-3, torch.bfloat16: 0.1}  # relative, of the logits


class VLM(VQAModel):
    """Its state dict omits the base model, so checkpoints and saved models hold only what was trained."""

    kind = "vlm"
    config_class = VLMModelConfig
    supports_compilation = False  # the number of image tokens in a row depends on the data
    text_encoder = None

    def __init__(self, config: VLMModelConfig, backbones: BackboneLoader) -> None:
        super().__init__(config, backbones)
        if config.shared_vision:  # first, because the grounder reads a model's first encoder
            self.vision = VisionEncoder(config.shared_vision, backbones).requires_grad_(False)
        self.base_directory = locate_checkpoint(config, backbones.model_directory)
        network, processor = (
            load_network(self.base_directory),
            load_processor(self.base_directory, config.size),
        )
        self.template = ChatTemplate(processor, config.size, network.config.image_token_id)
        self.language_model = PackedDecoder(network, self.template)
        tower_config = VisionConfig(checkpoint=config.checkpoint, size=config.size)
        self.tower = VisionTower(tower_config, network, processor.image_processor)

        rank = config.lora_rank
        decoder = self.language_model.network
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear"), decoder)
        for parameter in filter(lambda parameter: parameter.requires_grad, decoder.parameters()):
            parameter.data = parameter.data.float()
        # A residual layer on the cached image tokens stands in for training the checkpoint's own projector.
        hidden_size = self.language_model.hidden_size
        self.projector = nn.Linear(hidden_size, hidden_size, bias=False)
        nn.init.zeros_(self.projector.weight)
        self.register_state_dict_post_hook(_remove_base_tensors)
        self.register_load_state_dict_post_hook(_ignore_missing_base_tensors)

    @classmethod
    def create(cls, settings: VLMConfig, examples: TrainingExamples, resources: ModelResources) -> Self:
        fields = settings.model_dump() | identify_checkpoint(settings.checkpoint)
        config = VLMModelConfig(**fields, shared_vision=resources.vision if settings.facts else None)
        backbones = BackboneLoader()
        return cls(cls.extend_config(config, examples, backbones), backbones)

    @classmethod
    def extend_config(
        cls, config: VLMModelConfig, examples: TrainingExamples, backbones: BackboneLoader
    ) -> VLMModelConfig:
        pool = sample_facts(sorted(set(chain(*examples.facts))), FACT_POOL_SIZE, Random(0))
        return config.model_copy(update={"fact_pool": pool or config.fact_pool})

    @classmethod
    def validate_checkpoint(cls, settings: VLMConfig, directory: Path) -> None:
        config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
        ChatTemplate(load_processor(directory, settings.size), settings.size, config.image_token_id)

    @classmethod
    def create_cached_encoder(cls, source: VLMConfig | Path, device: torch.device) -> VisionTower:
        """Also verify that packing reproduces the checkpoint's forward pass, before any time is spent."""
        if isinstance(source, Path):
            config, backbones = cls.read_config(source), BackboneLoader(source)
        else:
            config = VLMModelConfig(**source.model_dump() | identify_checkpoint(source.checkpoint))
            backbones = BackboneLoader()
        model = cls(config.model_copy(update={"shared_vision": None, "instruction": ""}), backbones)
        model.to(device).eval().verify_packing()
        return model.tower

    @property
    def is_zero_shot(self) -> bool:
        return not any(parameter.any() for name, parameter in self.named_parameters() if ".lora_B." in name)

    def to(self, *arguments: Any, **options: Any) -> Self:
        """Also cast the base model: to bfloat16 on a GPU that supports it, and otherwise to float32."""
        super().to(*arguments, **options)
        cast_parameters([p for name, p in self.named_parameters() if is_base_tensor(name)], self.device)
        return self

    def create_collator(self, cached_questions: Sequence[str] = ()) -> VLMCollator:
        return VLMCollator(self.config, self.template)

    def embed_images(self, batch: VLMBatch) -> Tensor:
        tokens = self.tower(batch.images["tower"])[:, 1:]
        embeddings, other_levels = tokens.tensor_split([self.language_model.hidden_size], dim=2)
        return torch.cat([embeddings + self.projector(embeddings), other_levels], dim=2)

    def forward(self, batch: VLMBatch) -> dict[str, Tensor]:
        return {"loss": -self.compute_answer_log_probs(batch).mean()}

    def compute_answer_log_probs(self, batch: VLMBatch) -> Tensor:
        return -self.language_model(self.embed_images(batch), batch.sequences)

    def predict_top_k(self, batch: VLMBatch, k: int) -> list[list[Candidate]]:
        output_ids, probabilities = self.language_model.generate(
            self.embed_images(batch), batch.sequences, self.config.answer_tokens, k
        )
        rows = [[i for i in row if i not in self.language_model.eos_token_ids] for row in output_ids.tolist()]
        texts = self.template.tokenizer.batch_decode(rows, skip_special_tokens=True)
        candidates = map(Candidate, map(str.strip, texts), probabilities.tolist(), strict=True)
        return list(map(list, batched(candidates, k, strict=True)))

    @torch.no_grad()
    def verify_packing(self) -> None:
        """Raise InputError unless this untrained model's logits are those of transformers' forward pass."""
        size, device = self.config.size, self.device
        pixels = np.random.default_rng(0).integers(256, size=(size, size, 3), dtype=np.uint8)
        network, processor = (
            load_network(self.base_directory).to(device),
            load_processor(self.base_directory, size),
        )
        cast_parameters(list(network.parameters()), device)
        inputs = (process_prompt(processor, Image.fromarray(pixels), text) for text in PROBE_QUESTIONS)
        expected = torch.cat(
            [network(**x.to(device, dtype=network.dtype)).logits[:, -1] for x in inputs]
        ).float()
        images = {"tower": ImageBatch(pixels=torch.from_numpy(pixels).permute(2, 0, 1)[None])}
        batch = self.create_collator()(QuestionSamples(images, [0, 0], PROBE_QUESTIONS)).to(device)
        message = f"{self.config.checkpoint}: its architecture, {network.config.model_type}, is not supported"
        remedy = "docs/vlm.md lists the supported ones."
        try:
            actual = self.language_model.compute_logits(self.embed_images(batch), batch.sequences)
        except (AttributeError, IndexError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"{message} ({type(error).__name__}: {error}). {remedy}") from error
        relative_error = float(
            (actual - expected).norm() / (expected - expected.mean(1, keepdim=True)).norm()
        )
        if not relative_error <= TOLERANCES[network.dtype]:
            raise InputError(
                f"{message}: packing questions changes its logits by {relative_error:.1%}. {remedy}"
            )


def is_base_tensor(name: str) -> bool:
    return name.startswith(("tower.", "language_model.")) and ".lora_" not in name


def cast_parameters(parameters: Sequence[nn.Parameter], device: torch.device) -> None:
    """Buffers keep their dtype, because rotary frequencies need float32."""
    dtype = torch.bfloat16 if device.type == "cuda" and supports_bf16(device) else torch.float32
    for parameter in parameters:
        parameter.data = parameter.data.to(dtype)


def _remove_base_tensors(module: nn.Module, state: dict[str, Tensor], prefix: str, metadata: Any) -> None:
    for name in [name for name in state if is_base_tensor(name.removeprefix(prefix))]:
        del state[name]


def _ignore_missing_base_tensors(module: nn.Module, result: Any) -> None:
    result.missing_keys[:] = [name for name in result.missing_keys if not is_base_tensor(name)]


Model = VLM

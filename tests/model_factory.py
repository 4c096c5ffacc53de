"""Tiny untrained models, and inputs for their collators."""

from dataclasses import dataclass
from pathlib import Path

import torch

from pipeline.data.batching.batches import ImageBatch, QuestionSamples, TrainingExamples
from pipeline.models.base import ModelResources
from pipeline.models.concept_alignment.config import AlignmentConfig
from pipeline.models.concept_alignment.model import ConceptAlignment, EmbeddedGraph
from pipeline.modules.backbone_config import VisionConfig
from pipeline.registry import get_config_class, get_model_class
from tests.tiny_checkpoints import create_profile

EXAMPLES = TrainingExamples(
    questions=[
        "Which organ is abnormal?",
        "Cyst?",
        "On which side of the image, left or right for the patient, is the largest of all the lesions found?",
        "Is this a CT?",
    ],
    answers=["Left lung", "Yes", "Right", "No"],
    answer_types=["open", "closed", "open", "closed"],
    content_types=["Organ", "Abnormality", "Position", None],
)
IMAGE_IDS = [0, 1, 1, 2]  # the image of each example
CAPTIONS = ["A cyst in the liver.", "Normal.", "CT of a lung nodule"]
CAPTION_CONCEPTS = [[3, 0], [], [5, 1, 2]]


def create_pixels(image_count, image_size=32):
    return torch.randint(
        256, (image_count, 3, image_size, image_size), generator=torch.Generator().manual_seed(0)
    ).byte()


def create_question_samples(indices=(0, 1, 2, 3), encoders=("vision", "tower")):
    """Return the rows `indices` of EXAMPLES, with answers, and with pixels for each of `encoders`."""
    image_ids = sorted({IMAGE_IDS[index] for index in indices})
    is_open = [EXAMPLES.answer_types[index] == "open" for index in indices]
    return QuestionSamples(
        images=dict.fromkeys(encoders, ImageBatch(pixels=create_pixels(3)[image_ids])),
        image_indices=[image_ids.index(IMAGE_IDS[index]) for index in indices],
        questions=[EXAMPLES.questions[index] for index in indices],
        answers=[EXAMPLES.answers[index] for index in indices],
        is_open=is_open,
        group_ids=[(IMAGE_IDS[index], index) for index in indices],
        open_fraction=sum(is_open) / len(indices),
    )


def create_caption_inputs():
    """Return the arguments of `CaptionCollator`: images, captions and concepts."""
    return ImageBatch(pixels=create_pixels(3)), CAPTIONS, CAPTION_CONCEPTS


def create_small_graph(node_count=7, edge_count=14, seed=0):
    """Return a random graph with 3 relations, whose last node is isolated."""
    generator = torch.Generator().manual_seed(seed)
    upper_bounds = node_count - 1, 3, node_count - 1
    edges = torch.stack(
        [torch.randint(upper_bound, (edge_count,), generator=generator) for upper_bound in upper_bounds], 1
    )
    shapes = (node_count, 4), (3, 4), (node_count, 6), (node_count, 6)
    return EmbeddedGraph(edges, *(torch.randn(shape, generator=generator) for shape in shapes))


@dataclass(frozen=True)
class ModelFactory:
    checkpoints: Path
    directory: Path  # contains stage_one/ and graph.json

    def create_stage_one(self, **overrides):
        torch.manual_seed(0)
        profile = create_profile(self.checkpoints)
        vision_config = VisionConfig(**overrides.pop("vision", profile["vision"]))
        settings = AlignmentConfig(**profile["pretrain"]["model"] | overrides)
        return ConceptAlignment.create(settings, vision_config, create_small_graph(), CAPTIONS).eval()

    def create_model(self, name, **overrides):
        """Build the VQA model `name` for EXAMPLES. `gate=True` selects the tiny text encoder."""
        torch.manual_seed(0)
        profile = create_profile(self.checkpoints)
        settings = profile[name]["model"] | overrides
        if settings.get("gate"):
            settings["gate"] = {"checkpoint": str(self.checkpoints / "bert"), "dropout": 0}
        resources = ModelResources(
            VisionConfig(**profile["vision"]), self.directory / "stage_one", self.directory / "graph.json"
        )
        model = get_model_class(name).create(get_config_class(name)(**settings), EXAMPLES, resources)
        for parameter_name, parameter in model.named_parameters():
            if ".lora_B." in parameter_name:  # at zero, it would hide LoRA from every test
                torch.nn.init.normal_(parameter, std=0.05)
        return model.eval()

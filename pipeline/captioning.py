"""Generate captions with stage one, from the vision prefix of an image."""

from pathlib import Path
from typing import Any, NoReturn

import torch

from .data.batching.collators import collate_images
from .data.batching.packing import pack_for_generation
from .data.images.image_io import load_image
from .data.images.transforms import resize_to_pixels
from .data.tables.table_io import normalize_text
from .devices import select_device
from .errors import InputError
from .inference import ImageSource, lock_models
from .models.concept_alignment.model import ConceptAlignment


class CaptionPipeline:
    """A stage-one model, as `kgvqa.load` returns it."""

    def __init__(self, directory: Path, device: str = "auto", triples: str | Path | None = None) -> None:
        """Load the model in `directory`. The arguments are those of `VQAPipeline`."""
        if triples:
            raise InputError(f"{directory} is stage one, which has no graph answering to use triples.")
        self.directory = directory
        self.model = ConceptAlignment.from_pretrained(directory).to(select_device(device))

    @lock_models()
    @torch.no_grad()
    def caption(self, image: ImageSource, frame: int | None = None) -> str:
        """Decode a caption greedily, up to the length of the training captions (`caption_tokens`).

        The caption shows what pretraining learned. It can name findings that are not in the image.

        Args:
            image: A file path, encoded bytes, a PIL image or an array.
            frame: The 0-based frame of a multi-frame DICOM or TIFF file.
        """
        model, tokenizer = self.model, self.model.language_model.tokenizer
        pixels = resize_to_pixels(load_image(image, frame), model.config.vision.size)
        images = collate_images(model.vision.compute_cached_features(pixels[None])[:, 0]).to(model.device)
        (prefix,) = model.adapter(model.vision(images))
        sequences = pack_for_generation([len(prefix)], [0], [[tokenizer.eos_token_id]]).to(model.device)
        # Format 1 did not save `vocabulary`, so those models decode over all tokens.
        output_ids, _ = model.language_model.generate(
            prefix, sequences, model.config.caption_tokens, vocabulary=model.vocabulary
        )
        return normalize_text(tokenizer.decode(output_ids[0], skip_special_tokens=True))

    def _reject_question(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise InputError(
            f"{self.directory} is stage one, which was trained only on captions and cannot answer questions. "
            "Use a fine-tuned model in artifacts/models/, or call `.caption(image)` in Python."
        )

    ask = ask_about = ask_table = explain = locate = _reject_question

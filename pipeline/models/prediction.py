"""Answer with a network alone. Training validates with this module, so it imports no postprocessing."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl
import torch

from ..data.answers import normalize_answer
from ..data.batching.batches import ImageBatch, QuestionSamples
from ..data.batching.collators import QuestionCollator, load_question_samples
from ..data.facts import read_facts
from ..data.images.image_cache import ImageCache
from .base import Candidate, VQAModel

BATCH_SIZE = 32
NO_ANSWER = Candidate("", 0.0)  # no reference is empty, so it is never correct


def iter_sample_batches(
    caches: Mapping[str, ImageCache], rows: pl.DataFrame
) -> Iterator[tuple[list[int], QuestionSamples]]:
    """Yield row indices with their samples, sorted by image so that a batch encodes each image once."""
    inputs = rows.select("image", "question", pl.selectors.by_name("choices", "facts", require_all=False))
    for chunk in inputs.with_row_index().sort("image", "index").iter_slices(BATCH_SIZE):
        samples = load_question_samples(caches, chunk["image"].to_list(), chunk["question"].to_list())
        choices = chunk["choices"].to_list() if "choices" in chunk else []
        yield chunk["index"].to_list(), replace(samples, choices=choices, facts=read_facts(chunk))


def encode_sample_images(model: VQAModel, samples: QuestionSamples) -> QuestionSamples:
    """Return `samples` with the features of each of the model's image encoders, on its device."""
    images = {
        name: ImageBatch(features=encoder(samples.images[name].to(model.device)))
        for name, encoder in model.image_encoders.items()
    }
    return replace(samples, images=images)


@torch.no_grad()
def predict_network_answers(
    model: VQAModel, collator: QuestionCollator, caches: Mapping[str, ImageCache], rows: pl.DataFrame
) -> list[str]:
    answers: dict[int, str] = {}
    for row_indices, samples in iter_sample_batches(caches, rows):
        samples = encode_sample_images(model, samples)
        candidates = model.predict_top_k(collator(samples).to(model.device), 1)
        for index, choices in enumerate(samples.choices):
            if choices:
                candidates[index] = rank_choices(model, collator, samples, index)
        answers.update(zip(row_indices, (row[0].answer for row in candidates), strict=True))
    return [answers[index] for index in range(rows.height)]


def rank_choices(
    model: VQAModel, collator: QuestionCollator, samples: QuestionSamples, index: int
) -> list[Candidate]:
    """Return the distinct choices of question `index` by descending probability. `samples` holds features.

    If no choice is more probable than all others, as when a classifier has none of them in its vocabulary,
    `NO_ANSWER` precedes them, so that a choice is never selected by its position.
    """
    choices = list({normalize_answer(choice): choice for choice in samples.choices[index]}.values())
    row = samples.image_indices[index]
    images = {
        name: ImageBatch(features=batch.features[row : row + 1])
        for name, batch in samples.images.items()
        if batch.features is not None
    }
    questions, facts = (
        [samples.questions[index]] * len(choices),
        samples.facts[index : index + 1] * len(choices),
    )
    pairs = QuestionSamples(images, [0] * len(choices), questions, choices, facts=facts)
    log_probs = model.compute_answer_log_probs(collator(pairs).to(model.device))
    # Normalizing over a subset would give probability 1 to the only in-vocabulary choice, whatever the image.
    probabilities = log_probs.softmax(0) if log_probs.isfinite().all() else log_probs.exp()
    candidates = [
        Candidate(choices[choice_index], probabilities[choice_index].item())
        for choice_index in log_probs.argsort(descending=True).tolist()
    ]
    best_log_prob = log_probs.max()
    is_decided = best_log_prob.isfinite() and (log_probs == best_log_prob).sum() == 1
    return candidates if is_decided else [NO_ANSWER, *candidates]

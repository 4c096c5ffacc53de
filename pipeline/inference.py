"""Answer questions about images with a fine-tuned model, and explain the answers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import RLock
from typing import Any, NoReturn

import numpy as np
from PIL import Image

from .data.batching.batches import ImageBatch, QuestionSamples
from .data.batching.collators import collate_images
from .data.datasets.question_table import read_unlabeled_questions
from .data.images.image_io import load_image
from .data.images.transforms import resize_to_pixels
from .data.tables.table_io import normalize_text
from .devices import select_device
from .errors import InputError
from .graph_answers.answerer import UNFAMILIAR_IMAGE_REASON
from .knowledge import open_store, read_relations
from .postprocessing.predictor import Answer, Predictor
from .saliency.grad_cam import compute_attribution
from .saliency.rendering import render_overlay

ImageSource = str | Path | bytes | Image.Image | np.ndarray
RUNNER_UP_COUNT = 3
BATCH_SIZE = 16
_MODEL_LOCK = RLock()


@contextmanager
def lock_models() -> Iterator[None]:
    """Serialize calls across threads. Grad-CAM's hooks modify shared modules."""
    with _MODEL_LOCK:
        yield


@dataclass(frozen=True)
class Explanation:
    answer: Answer
    heat: np.ndarray  # Grad-CAM over the image's patches, from 0 to 1
    picture: Image.Image  # `heat` drawn over the image
    nodes: list[tuple[str, float]]  # the graph nodes with the largest attribution, and their fractions
    entity: str | None = None  # the head of the first cited fact
    entity_map: np.ndarray | None = None  # the result of `locate` for `entity`
    entity_picture: Image.Image | None = None  # `entity_map` drawn over the image


class VQAPipeline:
    """In every method, `frame` is the 0-based frame of a multi-frame DICOM or TIFF file."""

    def __init__(
        self,
        directory: Path,
        device: str = "auto",
        triples: str | Path | None = None,
        columns: Mapping[str, str | int] | str | None = None,
        relations: str | Path | None = None,
    ) -> None:
        """Load the model in `directory`. The last three arguments are those of `load_knowledge`.

        `triples` is a file or a directory that replaces the saved ones.
        """
        if columns and not triples:
            raise InputError("`columns` describes the file of `triples`. Pass that file too.")
        store = open_store(triples, columns) if triples else None
        entries = read_relations(Path(relations).expanduser()) if relations else None
        self.predictor = Predictor.from_pretrained(directory, select_device(device), store, entries)
        self.model = self.predictor.model

    @property
    def has_graph_answers(self) -> bool:
        return self.predictor.has_graph_answers

    @property
    def has_graph_nodes(self) -> bool:
        """Whether `explain` attributes an answer to graph nodes. False with graph answering."""
        return bool(self.model.get_graph_nodes()[0]) and not self.has_graph_answers

    def ask(self, image: ImageSource | None, question: str, frame: int | None = None) -> Answer:
        return self.ask_about(image, [question], frame)[0]

    @lock_models()
    def ask_about(
        self, image: ImageSource | None, questions: list[str], frame: int | None = None
    ) -> list[Answer]:
        """Answer several questions about one image, which is encoded once. With None, ask the graph."""
        questions = self._validate_questions(questions)
        if image is not None:
            return self._predict_answers(load_image(image, frame), questions, [()] * len(questions))
        if not (answerer := self.predictor.graph_answerer):
            raise InputError("This model was trained without `graph_answers`, so a question needs an image.")
        return list(map(Answer.from_knowledge, answerer.knowledge.ask(questions)))

    @lock_models()
    def ask_table(self, table: str | Path, images: str | Path | None = None) -> list[dict[str, Any]]:
        """Return one record for each row of a table with the columns image and question.

        Image paths are relative to `images`, or by default to the table's directory. A row whose image
        cannot be read has a `prediction` of None, and the cause in `error`.
        """
        entries = read_unlabeled_questions(Path(table), Path(images) if images else None)
        entries_by_image = defaultdict(list)
        for index, question_entry in enumerate(entries):
            self.predictor.collator.validate_questions(
                [question_entry.question], [f"{question_entry.row}: the question"]
            )
            entries_by_image[question_entry.image].append((index, question_entry))
        records: list[dict[str, Any]] = [
            {
                "id": question_entry.id,
                "image": question_entry.image.key,
                "question": question_entry.question,
                "prediction": None,
            }
            | {"confidence": None, "runners_up": [], "in_distribution": None, "facts": [], "total": 0}
            | {"abstained": None, "reason": None, "query": None, "error": None}
            for question_entry in entries
        ]
        for reference, group in entries_by_image.items():
            try:
                image = load_image(reference.path or reference.content or b"", reference.frame)
            except InputError as error:
                for index, question_entry in group:
                    records[index]["error"] = str(question_entry.row.create_error(str(error)))
                continue
            questions = [question_entry.question for _, question_entry in group]
            choices: list[Sequence[str]] = [question_entry.choices for _, question_entry in group]
            for (index, _), answer in zip(
                group, self._predict_answers(image, questions, choices), strict=True
            ):
                outputs = answer.to_dict()
                records[index] |= {"prediction": outputs.pop("answer")} | outputs
        return records

    @lock_models()
    def explain(
        self, image: ImageSource, question: str, frame: int | None = None, choices: Sequence[str] = ()
    ) -> Explanation:
        """Answer `question`, from `choices` if any, and attribute the answer to patches and graph nodes."""
        questions, loaded_image = self._validate_questions([question]), load_image(image, frame)
        samples = QuestionSamples(self._encode_image(loaded_image), [0], questions, choices=[choices])
        samples = self.predictor.prepare_samples(samples)
        (answer,) = self.predictor.predict(samples, RUNNER_UP_COUNT)
        target = answer.network_answer if answer.abstained else answer.answer
        batch = self.predictor.collator(replace(samples, answers=[target])).to(self.model.device)
        attribution = compute_attribution(self.model, batch)
        overlay = render_overlay(loaded_image, attribution.heatmap)
        explanation = Explanation(
            answer, attribution.heatmap, overlay, attribution.nodes if self.has_graph_nodes else []
        )
        answerer = self.predictor.graph_answerer
        if not (answer.facts and answerer and answerer.state.concepts):
            return explanation
        if (entity_map := self._locate_entity(samples.images, entity := answer.facts[0].head)) is None:
            return explanation
        return replace(
            explanation,
            entity=entity,
            entity_map=entity_map,
            entity_picture=render_overlay(loaded_image, entity_map),
        )

    @lock_models()
    def locate(self, image: ImageSource, name: str, frame: int | None = None) -> np.ndarray:
        """Return a 2-D array over the image, from 0 to 1, that peaks where `name` would most likely be.

        It has a peak whether or not the entity is present. An out-of-distribution image raises InputError.
        """
        (name,) = self._validate_questions([name])
        if (entity_map := self._locate_entity(self._encode_image(load_image(image, frame)), name)) is None:
            raise InputError(f"{UNFAMILIAR_IMAGE_REASON} No entity can be located in it.")
        return entity_map

    def caption(self, image: ImageSource, frame: int | None = None) -> NoReturn:
        raise InputError(
            "A fine-tuned model answers questions and cannot generate a caption. Use "
            "`.ask(image, question)`, or load artifacts/stage_one."
        )

    def _locate_entity(self, images: dict[str, ImageBatch], name: str) -> np.ndarray | None:
        """Return None for an out-of-distribution image."""
        if not (answerer := self.predictor.graph_answerer):
            raise InputError("This model was trained without `graph_answers`, so it cannot locate an entity.")
        if not answerer.state.concepts:  # the grounder's weights are still random
            raise InputError(
                "This model cannot locate an entity: its training set has no box, and no answer that names "
                "the head of a triple. Add either, and train it again."
            )
        encoder_name, encoder = next(iter(self.model.image_encoders.items()))
        features, detector = encoder(images[encoder_name].to(self.model.device)), self.predictor.ood_detector
        if detector and not detector(features):
            return None
        return answerer.locate_entity(features, name).cpu().numpy()

    def _predict_answers(
        self, image: Image.Image, questions: list[str], choices: list[Sequence[str]]
    ) -> list[Answer]:
        images, answers = self._encode_image(image), []
        for start in range(0, len(questions), BATCH_SIZE):
            chunk = slice(start, start + BATCH_SIZE)
            samples = QuestionSamples(
                images, [0] * len(questions[chunk]), questions[chunk], choices=choices[chunk]
            )
            answers += self.predictor.predict(samples, RUNNER_UP_COUNT)
        return answers

    def _validate_questions(self, questions: list[str]) -> list[str]:
        if isinstance(questions, str) or not len(questions) or not all(isinstance(q, str) for q in questions):
            raise InputError("A question must be text, and `ask_about` takes a list of one or more.")
        if any(question.encode(errors="replace").decode() != question for question in questions):
            raise InputError("The question is not valid Unicode. Pass it as UTF-8.")
        questions = list(map(normalize_text, questions))
        self.predictor.collator.validate_questions(questions, ["The question"] * len(questions))
        return questions

    def _encode_image(self, image: Image.Image) -> dict[str, ImageBatch]:
        return {
            name: collate_images(
                encoder.compute_cached_features(resize_to_pixels(image, encoder.config.size)[None])[:, 0]
            )
            for name, encoder in self.model.image_encoders.items()
        }

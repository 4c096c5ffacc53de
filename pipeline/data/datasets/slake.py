"""Read the English questions of SLAKE (Liu et al. 2021)."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..images.image_index import create_file_reference
from ..tables.table_io import Row
from .base import find_files, has_marker, read_annotations, require_image_directory
from .boxes import BoxAnnotation
from .question_reader import ANSWER_TYPES, Question, QuestionReader, QuestionSettings
from .user_table import SplitName

FILE_NAMES: dict[SplitName, list[str]] = {
    "train": ["train.json"],
    "validation": ["validate.json", "validation.json"],
    "test": ["test.json"],
}
REQUIRED_COLUMNS = ["qid", "img_name", "question", "answer", "q_lang"]


class SlakeReader(QuestionReader):
    format = "slake"
    is_public = True

    def __init__(self, source: QuestionSettings) -> None:
        super().__init__(source)
        self.split_files = find_files(source.path, FILE_NAMES)
        if not self.split_files:
            raise InputError(
                f"{source.path}: no SLAKE questions found. "
                "Set `path` to the directory with train.json, validate.json and test.json."
            )
        self.image_directory = source.images or require_image_directory(source.path, ["imgs/imgs", "imgs"])

    @staticmethod
    def matches_directory(directory: Path) -> bool:
        return any(has_marker(file, '"q_lang"') for file in find_files(directory, FILE_NAMES).values())

    def list_files(self) -> list[Path]:
        return [*self.split_files.values(), self.image_directory]

    def iter_records(self) -> Iterator[Question]:
        for split, file in self.split_files.items():
            for row in read_annotations(file, REQUIRED_COLUMNS):
                # The official splits are image-disjoint only within one language.
                if row.get_mapped_value("q_lang", {"en": "English", "zh": "Chinese"}) == "Chinese":
                    continue
                content_type = row.get_text("content_type")
                yield Question(
                    row=row,
                    id=row.get_required_text("qid"),
                    image=create_file_reference(row, self.image_directory, row.get_required_text("img_name")),
                    question=row.get_required_text("question"),
                    answer=row.get_text("answer"),
                    answer_type=row.get_mapped_value("answer_type", ANSWER_TYPES),
                    content_type="Knowledge" if content_type == "KG" else content_type,
                    split=split,
                    fact=_get_fact(row) if content_type == "KG" else "",
                )

    def iter_boxes(self, questions: Sequence[Question]) -> Iterator[BoxAnnotation]:
        for image in dict.fromkeys(question.image for question in questions):
            if image.path and (file := image.path.with_name("detection.json")).is_file():
                content: Any = file.read_bytes()
                with suppress(ValueError):  # `build_box_table` warns about content that does not parse.
                    content = json.loads(content)
                yield BoxAnnotation(image.key, str(file), content)


def _get_fact(row: Row) -> str:
    """Return the tail of the row's `triple`, or its answer if the tail is a placeholder such as `ktail`."""
    match row.get_value("triple"):
        case [_, _, str(tail)] if tail not in ("ktail", "_"):
            return tail
        case _:
            return row.get_text("answer")

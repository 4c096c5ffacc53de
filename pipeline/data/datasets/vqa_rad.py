"""Read VQA-RAD (Lau et al. 2018): the official file and the MEVF edition (Nguyen et al. 2019)."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ...errors import InputError
from ..images.image_index import create_file_reference
from ..tables.table_io import Row
from .base import find_files, find_first_file, has_marker, read_annotations, require_image_directory
from .question_reader import ANSWER_TYPES, Question, QuestionReader, QuestionSettings
from .user_table import SplitName

OFFICIAL_FILE_NAMES = ["VQA_RAD Dataset Public.json", "VQA_RAD_Dataset_Public.json"]
MEVF_FILE_NAMES: dict[SplitName, list[str]] = {"train": ["trainset.json"], "test": ["testset.json"]}
IMAGE_DIRECTORY_NAMES = ["VQA_RAD Image Folder", "VQA_RAD_Image_Folder", "images"]
REQUIRED_COLUMNS = ["qid", "image_name", "question", "answer", "phrase_type"]
CONTENT_TYPES = {
    "ABN": "Abnormality",
    "ATTRIB": "Attribute",
    "ATRIB": "Attribute",
    "POS": "Position",
    "PRES": "Presence",
    "PRSE": "Presence",
}

logger = logging.getLogger(__name__)


class VqaRadReader(QuestionReader):
    format = "vqa_rad"
    is_public = True

    def __init__(self, source: QuestionSettings) -> None:
        super().__init__(source)
        self.official_file = find_first_file(source.path, OFFICIAL_FILE_NAMES)
        self.mevf_files = find_files(source.path, MEVF_FILE_NAMES)
        if not self.official_file and not self.mevf_files:
            raise InputError(
                f"{source.path}: no VQA-RAD questions found. Set `path` to the directory with "
                f'"{OFFICIAL_FILE_NAMES[0]}", or with MEVF\'s trainset.json and testset.json.'
            )
        self.image_directory = source.images or require_image_directory(source.path, IMAGE_DIRECTORY_NAMES)

    @staticmethod
    def matches_directory(directory: Path) -> bool:
        if find_first_file(directory, OFFICIAL_FILE_NAMES):
            return True
        return any(has_marker(file, "synpic") for file in find_files(directory, MEVF_FILE_NAMES).values())

    def list_files(self) -> list[Path]:
        return [
            path for path in (self.official_file, *self.mevf_files.values(), self.image_directory) if path
        ]

    def iter_records(self) -> Iterator[Question]:
        official_questions = list(self._read_official(self.official_file)) if self.official_file else []
        if not self.official_file:
            logger.warning(
                '%s: add "%s", or the leak audit cannot detect paraphrases.',
                self.source.path,
                OFFICIAL_FILE_NAMES[0],
            )
        yield from official_questions
        yield from self._read_mevf(official_questions)

    def _read_official(self, file: Path) -> Iterator[Question]:
        for row in read_annotations(file, REQUIRED_COLUMNS):
            split: SplitName = "test" if row.get_text("phrase_type").lower().startswith("test_") else "train"
            yield replace(
                self._parse_row(row, split),
                rewording=_get_nullable_text(row, "qid_linked_id"),
                question_frame=_get_nullable_text(row, "question_frame"),
                patient=_get_nullable_text(row, "image_case_url"),
            )

    def _read_mevf(self, official_questions: list[Question]) -> Iterator[Question]:
        """Yield the MEVF rows, with paraphrase and patient ids copied from the matching official rows.

        MEVF renumbered the rows, removed these ids, and added each `question_frame` as a separate row.
        """
        original_questions = {
            _get_join_key(question, question.question_frame): question for question in official_questions
        }
        original_questions |= {
            _get_join_key(question, question.question): question for question in official_questions
        }
        for split, file in self.mevf_files.items():
            for row in read_annotations(file, REQUIRED_COLUMNS):
                question = replace(self._parse_row(row, split), edition="mevf")
                if original_question := original_questions.get(_get_join_key(question, question.question)):
                    question = replace(
                        question,
                        rewording=original_question.rewording,
                        question_frame=original_question.question_frame,
                        patient=original_question.patient,
                    )
                yield question

    def _parse_row(self, row: Row, split: SplitName) -> Question:
        # A few rows list two question types, but the prompt template has only one type field.
        type_code = _get_nullable_text(row, "question_type").split(",")[0].strip().upper()
        return Question(
            row=row,
            id=row.get_required_text("qid"),
            image=create_file_reference(row, self.image_directory, row.get_required_text("image_name")),
            question=row.get_required_text("question"),
            answer=row.get_text("answer"),
            answer_type=row.get_mapped_value("answer_type", ANSWER_TYPES),
            content_type=CONTENT_TYPES.get(type_code, type_code.capitalize()),
            split=split,
        )


def _get_join_key(question: Question, text: str) -> tuple[str, ...]:
    return question.image.key, " ".join(text.lower().split()), question.answer.lower()


def _get_nullable_text(row: Row, column: str) -> str:
    return "" if row.get_text(column) == "NULL" else row.get_text(column)

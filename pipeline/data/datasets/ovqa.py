"""Read OVQA (Huang et al. 2022), a question dataset of orthopedic images."""

from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError
from ..images.image_index import create_file_reference
from ..tables.table_io import normalize_id
from .base import find_files, has_marker, read_annotations, require_image_directory
from .question_reader import ANSWER_TYPES, Question, QuestionReader, QuestionSettings
from .user_table import SplitName

FILE_NAMES: dict[SplitName, list[str]] = {
    "train": ["trainset.json", "train.json"],
    "validation": ["valset.json", "val.json"],
    "test": ["testset.json", "test.json"],
}
REQUIRED_COLUMNS = ["qid", "image_name", "question", "answer"]


class OvqaReader(QuestionReader):
    format = "ovqa"
    is_public = True

    def __init__(self, source: QuestionSettings) -> None:
        super().__init__(source)
        self.split_files = find_files(source.path, FILE_NAMES)
        if not self.split_files:
            raise InputError(
                f"{source.path}: no OVQA questions found. "
                "Set `path` to the directory with trainset.json, valset.json and testset.json."
            )
        self.image_directory = source.images or require_image_directory(source.path, ["img", "images"])

    @staticmethod
    def matches_directory(directory: Path) -> bool:
        # VQA-RAD's MEVF files have the same names and columns, but their images are synpic<number>.jpg.
        files = find_files(directory, FILE_NAMES).values()
        return any(has_marker(file, '"image_organ"') and not has_marker(file, "synpic") for file in files)

    def list_files(self) -> list[Path]:
        return [*self.split_files.values(), self.image_directory]

    def iter_records(self) -> Iterator[Question]:
        rows = [
            (split, row)
            for split, file in self.split_files.items()
            for row in read_annotations(file, REQUIRED_COLUMNS)
        ]
        has_duplicate_ids = len({normalize_id(row.get_text("qid")) for _, row in rows}) < len(rows)
        for split, row in rows:
            question_id = normalize_id(row.get_required_text("qid"))
            yield Question(
                row=row,
                id=f"{split}-{question_id}" if has_duplicate_ids else question_id,
                image=create_file_reference(row, self.image_directory, row.get_required_text("image_name")),
                question=row.get_required_text("question"),
                answer=row.get_text("answer"),
                answer_type=row.get_mapped_value("answer_type", ANSWER_TYPES),
                content_type=row.get_text("question_type").replace("_", " ").capitalize(),
                split=split,
            )

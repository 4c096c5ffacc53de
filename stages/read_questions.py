"""Read one dataset's questions and index its images, independently of its split."""

from pipeline.data.datasets.questions import QuestionSource, list_question_files, read_questions
from pipeline.paths import ARTIFACTS

from .orchestration.runner.stage import Stage, print_statistics
from .shared.images import write_image_index


def run_stage(stage: Stage, name: str) -> None:
    questions = read_questions(stage.read_source(QuestionSource, list_question_files))
    questions.rows.write_parquet(ARTIFACTS.get_question_rows(name))
    questions.boxes.write_parquet(ARTIFACTS.get_boxes(name))
    write_image_index("questions", name, questions.images)
    counts = {
        "questions": questions.rows.height,
        "images": questions.images.height,
        "boxes": questions.boxes.height,
    }
    print_statistics(counts | {"unusable_images": questions.images["problem"].count()})

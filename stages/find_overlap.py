"""List the caption images that duplicate question images, so that pretraining excludes them."""

from pipeline.data.images.deduplication import find_overlap
from pipeline.json_io import write_json
from pipeline.paths import ARTIFACTS

from .orchestration.records.settings import OverlapSettings
from .orchestration.runner.stage import Stage, print_statistics
from .shared.images import read_image_identities


def run_stage(stage: Stage) -> None:
    settings = stage.read_settings(OverlapSettings)
    question_images = [read_image_identities("questions", [name]) for name in settings.datasets]
    digests = find_overlap(read_image_identities("captions", settings.captions), question_images)
    write_json(ARTIFACTS.overlap, digests)
    print_statistics({"excluded_caption_images": len(digests)})

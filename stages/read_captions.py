"""Read one caption source. Its text is a separate output, so image changes do not invalidate the graph."""

from pipeline.data.datasets.captions import CaptionSource, list_caption_files, read_captions
from pipeline.paths import ARTIFACTS

from .orchestration.runner.stage import Stage, print_statistics
from .shared.images import write_image_index


def run_stage(stage: Stage, name: str) -> None:
    captions = read_captions(stage.read_source(CaptionSource, list_caption_files))
    captions.text.write_parquet(ARTIFACTS.get_caption_text(name))
    captions.pairs.write_parquet(ARTIFACTS.get_caption_pairs(name))
    write_image_index("captions", name, captions.images)
    counts = {"captions": captions.text.height, "with_an_image": captions.pairs.height}
    print_statistics(counts | {"unusable_images": captions.images["problem"].count()})

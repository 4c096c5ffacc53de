"""Link the captions to the terminology's concepts."""

from kg.linking.config import LinkConfig
from kg.linking.link import link_captions
from pipeline.paths import ARTIFACTS

from .orchestration.runner.stage import Stage, print_statistics


def run_stage(stage: Stage) -> None:
    config, files = (
        LinkConfig(**stage.settings["link"]),
        map(ARTIFACTS.get_caption_text, stage.settings["captions"]),
    )
    print_statistics(link_captions(config, ARTIFACTS.terminology, list(files), ARTIFACTS.links))

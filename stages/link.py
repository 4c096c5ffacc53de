"""Link the captions to the terminology's concepts."""

from kg.linking.link import link_captions
from pipeline.modules.backbone_config import get_checkpoint_location
from pipeline.paths import ARTIFACTS

from .orchestration.records.settings import LinkSettings
from .orchestration.runner.stage import Stage, print_statistics


def run_stage(stage: Stage) -> None:
    settings = stage.read_settings(LinkSettings)
    config, files = settings.link, map(ARTIFACTS.get_caption_text, settings.captions)
    if config.ner_model:
        config = config.model_copy(update={"ner_model": get_checkpoint_location(config.ner_model)})
    print_statistics(link_captions(config, ARTIFACTS.terminology, list(files), ARTIFACTS.links))

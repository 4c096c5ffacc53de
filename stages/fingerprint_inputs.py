"""Record the digests of what one model trains on: its questions, image features, facts and graphs.

`finetune` depends on this file instead of those artifacts, so an edit of a test row retrains nothing, and a
changed artifact retrains only the models that load it.
"""

from pipeline.json_io import write_json
from pipeline.paths import ARTIFACTS

from .orchestration.records.settings import InputSettings
from .orchestration.runner.stage import Stage
from .shared.cache_summary import SUMMARY_FILE
from .shared.training_inputs import QUESTIONS_KEY, hash_training_input


def run_stage(stage: Stage, model: str, dataset: str) -> None:
    settings = stage.read_settings(InputSettings)
    paths = list(ARTIFACTS.get_model_image_caches(model, dataset).glob(f"*/{SUMMARY_FILE}"))
    paths += [ARTIFACTS.get_image_cache("questions", dataset) / SUMMARY_FILE] * settings.uses_shared_vision
    paths += [ARTIFACTS.stage_one] * settings.uses_stage_one
    paths += [ARTIFACTS.get_organ_graph(dataset).parent] * settings.uses_organ_graph
    paths += [ARTIFACTS.get_facts(dataset), ARTIFACTS.get_retriever(dataset)] * settings.uses_facts
    digests = {name: hash_training_input(name, dataset) for name in (QUESTIONS_KEY, *map(str, paths))}
    write_json(ARTIFACTS.get_input_digests(model, dataset), digests)

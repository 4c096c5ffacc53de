"""Record the digests of what one model trains on: its questions, and stage one or the organ graph.

`finetune` depends on this file instead of those artifacts, so an edit of a test row retrains nothing, and a
changed artifact retrains only the models that load it.
"""

from pipeline.json_io import write_json
from pipeline.paths import ARTIFACTS

from .orchestration.records.settings import InputSettings
from .orchestration.runner.stage import Stage
from .shared.training_inputs import QUESTIONS_KEY, hash_artifact, hash_questions


def run_stage(stage: Stage, model: str, dataset: str) -> None:
    settings = stage.read_settings(InputSettings)
    directories = [ARTIFACTS.stage_one] * settings.uses_stage_one
    directories += [ARTIFACTS.get_organ_graph(dataset).parent] * settings.uses_organ_graph
    digests = {QUESTIONS_KEY: hash_questions(dataset)} | {
        str(path): hash_artifact(path) for path in directories
    }
    write_json(ARTIFACTS.get_input_digests(model, dataset), digests)

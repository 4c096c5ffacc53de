"""Record the digests of stage one, the organ graph and the triples, for a model that uses them.

`finetune` depends on this record, so a changed artifact retrains only the models that load that artifact.
"""

from pipeline.json_io import write_json
from pipeline.paths import ARTIFACTS

from .orchestration.runner.stage import Stage


def run_stage(stage: Stage, model: str) -> None:
    inputs = {
        "uses_stage_one": ARTIFACTS.stage_one,
        "uses_organ_graph": ARTIFACTS.knowledge,
        "uses_triples": ARTIFACTS.triples,
    }
    digests = {
        str(path): stage.input_digests[str(path)] for key, path in inputs.items() if stage.settings[key]
    }
    write_json(ARTIFACTS.get_input_digests(model), digests)

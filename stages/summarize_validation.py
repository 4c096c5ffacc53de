"""Write DVC's metrics: those of each run, and each model's validation accuracy under a short key.

`evaluate` cannot declare its file as a metric, because a skipped run has none.
"""

from collections import defaultdict
from statistics import fmean

from pipeline.json_io import read_json, write_json
from pipeline.paths import ARTIFACTS

from .orchestration.records.settings import RunListSettings
from .orchestration.runner.stage import Stage


def run_stage(stage: Stage) -> None:
    seed_scores = defaultdict(list)
    for run in stage.read_settings(RunListSettings).runs:
        metrics = read_json(ARTIFACTS.get_scores(run["name"]) / "metrics.json")
        write_json(ARTIFACTS.get_metrics(run["name"]), metrics)
        seed_scores[f"{run['model']}-{run['dataset']}"].append(metrics["validation_accuracy"]["overall"])
    means = {name: round(fmean(scores), 2) for name, scores in seed_scores.items()}
    write_json(ARTIFACTS.validation_summary, {"validation": means})

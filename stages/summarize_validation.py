"""Write each model's validation accuracy under a short key, so that `dvc exp show` fits a terminal."""

from collections import defaultdict
from statistics import fmean

from pipeline.json_io import read_json, write_json
from pipeline.paths import ARTIFACTS

from .orchestration.runner.stage import Stage


def run_stage(stage: Stage) -> None:
    seed_scores = defaultdict(list)
    for run in stage.settings["runs"]:
        metrics = read_json(ARTIFACTS.get_scores(run["name"]) / "metrics.json")
        seed_scores[f"{run['model']}-{run['dataset']}"].append(metrics["validation_accuracy"]["overall"])
    means = {name: round(fmean(scores), 2) for name, scores in seed_scores.items()}
    write_json(ARTIFACTS.validation_summary, {"validation": means})

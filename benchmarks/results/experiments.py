"""The experiments behind the docs' tables. Each takes a new project, and returns its tables by name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from .diagnostics import measure_detection, measure_pointing
from .record import Tables
from .scores import measure_ablations, measure_accuracy, measure_unseen_facts, measure_vlm_study
from .speed import measure_cold_runs, measure_speed, measure_waits

EXPERIMENTS: dict[str, Callable[[Path], Tables]] = {
    "cold_runs": measure_cold_runs,  # first, as it does not read the DVC cache but fills it
    "accuracy": measure_accuracy,
    "unseen_facts": measure_unseen_facts,
    "ablations": measure_ablations,
    "vlm_facts": partial(measure_vlm_study, "vlm_facts", ["no_facts", "facts"]),
    "vlm_unseen_facts": partial(measure_vlm_study, "vlm_unseen_facts", []),
    "pointing": measure_pointing,
    "detection": measure_detection,
    "graph_speed": partial(
        measure_speed, "graph_speed", ["scan", "egat", "link", "transe", "umls", "triples"]
    ),
    "model_speed": partial(
        measure_speed, "model_speed", ["pretrain", "finetune_mmcap", "finetune_kg_cmi", "answer"]
    ),
    "vlm_speed": partial(measure_speed, "vlm_speed", ["vlm"]),
    "waits": measure_waits,
}

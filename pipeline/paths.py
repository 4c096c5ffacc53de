"""The paths of a project's settings, artifacts and reports. dvc.yaml declares the same paths to DVC."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING or __package__ == "pipeline":  # see errors.py
    from kg.paths import ARTIFACTS_DIRECTORY, GraphPaths, get_user_cache_directory
else:
    from .kg.paths import ARTIFACTS_DIRECTORY, GraphPaths, get_user_cache_directory

PARAMS_FILE = Path("params.yaml")
DVC_FILE = Path("dvc.yaml")
STUDIES_FILE = Path("studies.yaml")
REVISIONS_FILE = Path("checkpoints.lock")  # the Hub revision of each checkpoint
PROFILES_DIRECTORY = Path("profiles")
REPORTS_DIRECTORY = Path("reports")
STUDIES_DIRECTORY = Path("studies")
DEMO_DIRECTORY = Path("data/demo")
STATE_DIRECTORY = Path(".kgvqa")  # caches and resume checkpoints, which DVC does not track
LOG_DIRECTORY = STATE_DIRECTORY / "logs"
NOTE_FILE = "NOTE.txt"  # says why an output directory has no result
# These are in the output of `triples`, and in a model with graph answering.
TRIPLES_FILE, ALIASES_FILE, RELATIONS_FILE = "triples.parquet", "aliases.parquet", "relations.yaml"
CARD_FILE = "README.md"
VALIDATION_PREDICTIONS_FILE = "validation.parquet"  # in a run's directory, and copied beside its predictions

SourceKind = Literal["captions", "questions"]


def get_checkpoint_pointer(reference: str) -> Path:
    """Return the file in the user's cache that holds the path of the local checkpoint `reference`."""
    return get_user_cache_directory() / "checkpoints" / reference


def get_run_name(model: str, dataset: str, seed: int | str) -> str:
    return f"{model}-{dataset}-{seed}"


def get_external_run_name(system: str, dataset: str) -> str:
    return f"{system}-{dataset}"


def get_fold_name(fold: int) -> str:
    """Return the name of a fold's subdirectory, in a run's models, curves and predictions."""
    return f"fold-{fold}"


def _get_fold_directory(directory: Path, fold: int | None) -> Path:
    return directory if fold is None else directory / get_fold_name(fold)


@dataclass(frozen=True)
class ArtifactPaths(GraphPaths):
    """The files and directories under one `artifacts/` directory."""

    def list_files(self, pattern: Path) -> list[Path]:
        """Return the files that match `pattern`, the result of a method below with "*" as its name."""
        return sorted(self.root.glob(str(pattern.relative_to(self.root))))

    # Written by `check`

    @property
    def run_list(self) -> Path:
        return self.checks / "runs.json"

    def get_stage_record(self, stage_id: str) -> Path:
        """Return the file with a stage's settings and fingerprints. `demo_data` runs before `check`."""
        return (self.root if stage_id == "demo_data" else self.checks) / f"{stage_id}.json"

    # Each dataset's graphs

    def get_organ_graph(self, dataset: str) -> Path:
        return self.root / "knowledge" / dataset / "graph.json"

    def get_triples(self, dataset: str) -> Path:
        return self.root / "triples" / dataset / TRIPLES_FILE

    def get_facts(self, dataset: str) -> Path:
        """Return the table of the facts that were retrieved for each question."""
        return self.root / "facts" / dataset / "rows.parquet"

    def get_retriever(self, dataset: str, fold: int | None = None) -> Path:
        return _get_fold_directory(self.root / "facts" / dataset / "retriever", fold)

    # Captions, questions and images

    @property
    def caption_directories(self) -> list[Path]:
        return [self.root / "captions" / name for name in ("text", "pairs", "images", "locations", "encoded")]

    def get_caption_text(self, source: str) -> Path:
        return self.root / "captions/text" / source / "rows.parquet"

    def get_caption_pairs(self, source: str) -> Path:
        return self.root / "captions/pairs" / source / "rows.parquet"

    def get_question_rows(self, dataset: str) -> Path:
        return self.root / "questions/rows" / f"{dataset}.parquet"

    def get_boxes(self, dataset: str) -> Path:
        return self.root / "questions/boxes" / f"{dataset}.parquet"

    def get_scoring_inputs(self, dataset: str) -> Path:
        """Return the file with a dataset's `breakdown` values, `synonyms` and `verdicts`."""
        return self.root / "questions/scoring" / f"{dataset}.json"

    def get_image_index(self, kind: SourceKind, name: str) -> Path:
        """Return the table of each image's key, frame, digest and signature. It holds no file path."""
        return self.root / kind / "images" / name / "rows.parquet"

    def get_image_locations(self, kind: SourceKind, name: str) -> Path:
        """Return the table of each image's file path or embedded bytes."""
        return self.root / kind / "locations" / name / "rows.parquet"

    def get_image_cache(self, kind: SourceKind, name: str) -> Path:
        return self.root / kind / "encoded" / name

    def get_model_image_caches(self, model: str, dataset: str) -> Path:
        """Return the output of `encode_model_images`, which has a subdirectory named after the encoder."""
        return self.root / "questions/model_features" / f"{model}-{dataset}"

    @property
    def overlap(self) -> Path:
        return self.root / "overlap.json"

    def get_split_rows(self, dataset: str) -> Path:
        return self.root / "splits" / dataset / "rows.parquet"

    def get_split_info(self, dataset: str) -> Path:
        return self.root / "splits" / dataset / "split.json"

    def get_skipped_rows(self, dataset: str) -> Path:
        return self.root / "splits" / dataset / "skipped.jsonl"

    def get_audit_summary(self, dataset: str) -> Path:
        return self.root / "audits" / dataset / "audit.json"

    def get_audit_rows(self, dataset: str) -> Path:
        return self.root / "audits" / dataset / "rows.parquet"

    # Models and results

    @property
    def stage_one(self) -> Path:
        return self.root / "stage_one"

    def get_input_digests(self, model: str, dataset: str) -> Path:
        return self.root / "input_digests" / f"{model}-{dataset}.json"

    def get_networks(self, run: str, fold: int | None = None) -> Path:
        """Return the output of `finetune`, which has a subdirectory for each phase."""
        return _get_fold_directory(self.root / "networks" / run, fold)

    def get_graph_answers(self, run: str, fold: int | None = None) -> Path:
        """Return the output of `fit_graph_answers`, which has a subdirectory for each phase."""
        return _get_fold_directory(self.root / "graph_answers" / run, fold)

    def get_fitted_model(self, run: str, fold: int | None = None) -> Path:
        """Return the complete model that `postprocess` saves for a run, or for one of its folds."""
        return self.get_run(run) / ("model" if fold is None else get_fold_name(fold))

    def get_model(self, run: str) -> Path:
        """Return the directory with a copy of a run's model, and its card."""
        return self.root / "models" / run

    def get_run(self, run: str) -> Path:
        """Return the directory with a run's validation predictions, and its fitted models."""
        return self.root / "runs" / run

    def get_validation_predictions(self, run: str) -> Path:
        return self.get_run(run) / VALIDATION_PREDICTIONS_FILE

    def get_curves(self, run: str) -> Path:
        """Return the DVCLive directory of a run, or of stage one if `run` is "pretrain"."""
        return self.root / "curves" / run

    def get_curve_file(self, run: str, split: str, metric: str, fold: int | None = None) -> Path:
        """Return the TSV file of one metric. A cross-validated run has one for each `fold`."""
        prefix = "" if fold is None else get_fold_name(fold)
        return self.get_curves(run) / "plots/metrics" / prefix / split / f"{metric}.tsv"

    def get_predictions(self, run: str, is_transfer: bool = False, fold: int | None = None) -> Path:
        directory = self.root / ("transfer_predictions" if is_transfer else "predictions") / run
        return _get_fold_directory(directory, fold)

    def get_scores(self, run: str, is_transfer: bool = False) -> Path:
        return self.root / ("transfer" if is_transfer else "scores") / run

    def get_metrics(self, run: str) -> Path:
        """Return the copy of a run's metrics.json that `dvc metrics` reads."""
        return self.root / "metrics" / f"{run}.json"

    @property
    def validation_summary(self) -> Path:
        return self.root / "validation.json"

    def get_external_scores(self, run: str) -> Path:
        return self.root / "external" / run

    def get_gallery(self, run: str) -> Path:
        return self.root / "gallery" / f"{run}.json"


ARTIFACTS = ArtifactPaths(ARTIFACTS_DIRECTORY)

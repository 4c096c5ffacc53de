"""List and fingerprint the raw files of each source that params.yaml names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from kg.terminology.config import list_terminology_files
from kg.triples.readers import list_triple_files
from pipeline.data.datasets.captions import list_caption_files
from pipeline.data.datasets.questions import QuestionSource, list_question_files
from pipeline.data.splits.config import SplitConfig, list_split_files
from pipeline.errors import InputError
from pipeline.evaluation.config import list_external_files, list_scoring_files
from pipeline.paths import ARTIFACTS, DEMO_DIRECTORY

from ...shared.knowledge import KnowledgeConfig, list_knowledge_files
from ..runner.digests import hash_files
from ..runner.record import StageRecord
from .plan import Plan
from .settings import SourceSettings
from .validation import add_error_context


def fingerprint_sources(
    plan: Plan, on_private_files: Callable[[list[Path]], None] | None = None, allow_missing_demo: bool = False
) -> dict[str, SourceSettings]:
    """Return the `source` settings and the `digest` of each source in use, by the id of the reading stage.

    If `allow_missing_demo`, the digest of a source in the demo data is None until that has been generated.
    """
    params = plan.params
    sources: dict[str, SourceSettings] = {}

    def add_source(
        stage_id: str,
        key: str,
        config: BaseModel,
        list_files: Callable[[Any], list[Path]],
        is_private: bool = False,
    ) -> None:
        path: Path | None = getattr(getattr(config, "questions", config), "path", None)
        digest: str | None
        with add_error_context(key):
            try:
                files = list_files(config)
            except InputError:
                if not path or path.exists():
                    raise
                if allow_missing_demo and path.is_relative_to(DEMO_DIRECTORY):
                    digest = None
                elif digest := _read_recorded_digest(stage_id, config):
                    print(f"{path} is missing, so {stage_id} keeps the result of the data that it last read.")
                else:
                    raise
            else:
                if is_private and on_private_files:
                    on_private_files(files)
                digest = hash_files(files)
        config_class: Any = type(config)
        sources[stage_id] = SourceSettings[config_class](source=config, digest=digest)

    if plan.builds_caption_graph and params.terminology:
        add_source("read_terminology", "terminology", params.terminology, list_terminology_files)
    for name, source in params.captions.items():
        key = f"captions.{name}"
        if plan.builds_caption_graph:
            add_source(f"read_captions/{name}", key, source, list_caption_files, source.private)
        elif source.private and on_private_files and source.path.exists():  # unused, but still patient data
            with add_error_context(key):
                on_private_files(list_caption_files(source))
    for name, dataset in params.datasets.items():
        key, is_private = f"datasets.{name}", dataset.private
        add_source(
            f"read_questions/{name}",
            key,
            dataset.extract_config(QuestionSource),
            list_question_files,
            is_private,
        )
        add_source(f"split/{name}", key, dataset.extract_config(SplitConfig), list_split_files, is_private)
        if scoring_source := dataset.scoring_source:
            add_source(f"read_scoring/{name}", key, scoring_source, list_scoring_files)
        if plan.needs_organ_graph(name):
            add_source(
                f"organ_graph/{name}",
                "organ_graph",
                params.organ_graph.model_copy(update={"path": plan.get_organ_graph_path(name)}),
                lambda config: list_triple_files(config.path) if config.path else [],
            )
        if plan.needs_triples(name) and (triples_path := plan.get_triples_path(name)):
            is_private = bool(params.knowledge and params.knowledge.private)
            knowledge = (params.knowledge or KnowledgeConfig(path=triples_path)).model_copy(
                update={"public": False}
            )
            add_source(f"triples/{name}", "knowledge", knowledge, list_knowledge_files, is_private)
    if external_source := params.external_source:
        add_source("evaluate_external", "external", external_source, list_external_files)
    return sources


def _read_recorded_digest(stage_id: str, config: BaseModel) -> str | None:
    """Return the digest that was last recorded for `config`, here or in the clone that pushed the records."""
    path = ARTIFACTS.get_stage_record(stage_id)
    settings = StageRecord.read(path).source_settings if path.is_file() else None
    return settings["digest"] if settings and settings["source"] == config.model_dump(mode="json") else None

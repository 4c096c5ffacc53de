"""List and fingerprint the raw files of each source that params.yaml names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from pydantic import BaseModel

from kg.terminology.config import list_terminology_files
from pipeline.data.datasets.captions import list_caption_files
from pipeline.data.datasets.questions import QuestionSource, list_question_files
from pipeline.data.splits.config import SplitConfig, list_split_files
from pipeline.data.triples import list_triple_files
from pipeline.errors import InputError
from pipeline.evaluation.config import list_external_files, list_scoring_files
from pipeline.json_io import read_json
from pipeline.paths import ARTIFACTS, DEMO_DIRECTORY

from ...shared.knowledge import KnowledgeConfig, list_knowledge_files
from ..runner.digests import hash_files
from .plan import Plan
from .validation import add_error_context


def fingerprint_sources(
    plan: Plan, on_private_files: Callable[[list[Path]], None] | None = None, allow_missing_demo: bool = False
) -> dict[str, Any]:
    """Return the `source` settings and the `digest` of each source in use, by the id of the reading stage.

    If `allow_missing_demo`, the digest of a source in the demo data is None until that has been generated.
    """
    params, sources = plan.params, {}

    def add_source(
        stage_id: str,
        key: str,
        config: BaseModel,
        list_files: Callable[[Any], list[Path]],
        is_private: bool = False,
    ) -> None:
        settings = config.model_dump(mode="json", exclude_defaults=True)
        with add_error_context(key):
            try:
                files = list_files(config)
            except InputError:
                is_demo = Path(settings.get("path", "")).is_relative_to(DEMO_DIRECTORY)
                if allow_missing_demo and is_demo and not DEMO_DIRECTORY.exists():
                    digest = None
                elif not (digest := _read_pulled_digest(stage_id, settings)):
                    raise
            else:
                if is_private and on_private_files:
                    on_private_files(files)
                digest = hash_files(files)
        sources[stage_id] = {"source": settings, "digest": digest}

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
    if external_source := params.external_source:
        add_source("evaluate_external", "external", external_source, list_external_files)
    if plan.needs_organ_graph:
        config = params.organ_graph.model_copy(update={"path": plan.organ_graph_path})
        add_source(
            "organ_graph",
            "organ_graph",
            config,
            lambda config: list_triple_files(config.path) if config.path else [],
        )
    if plan.needs_triples and plan.triples_path:
        is_private = bool(params.knowledge and params.knowledge.private)
        knowledge = KnowledgeConfig(path=plan.triples_path)
        add_source("triples", "knowledge", knowledge, list_knowledge_files, is_private)
    return sources


def _read_pulled_digest(stage_id: str, settings: dict[str, Any]) -> str | None:
    """Under `dvc repro --allow-missing`, return the digest that another clone recorded for `settings`."""
    # DVC does not forward its flags. It is the stage's parent process, or its grandparent via a shell.
    allows_missing = any("--allow-missing" in process.cmdline() for process in psutil.Process().parents()[:2])
    path = ARTIFACTS.get_stage_record(stage_id)
    recorded_settings = read_json(path)["settings"] if allows_missing and path.is_file() else None
    return (
        recorded_settings["digest"] if recorded_settings and recorded_settings["source"] == settings else None
    )

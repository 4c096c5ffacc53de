"""Build each stage's record, with only the settings that the stage reads, to minimize cache invalidation."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from pydantic import BaseModel

from pipeline.paths import ARTIFACTS, DEMO_DIRECTORY, PARAMS_FILE, get_fold_name, get_run_name
from pipeline.registry import POSTPROCESSING_KEYS

from ..runner.code_fingerprint import CodeFingerprinter
from ..runner.declaration import get_stage_id
from ..runner.digests import hash_files
from .plan import Plan

Settings = dict[str, Any]


class RecordBuilder:
    """Collect the records of all stages.

    Args:
        plan: The validated settings.
        sources: The output of `fingerprint_sources`.
        checkpoints: The output of `fingerprint_checkpoints`.
    """

    def __init__(
        self, plan: Plan, sources: dict[str, Settings], checkpoints: dict[str, dict[str, str]]
    ) -> None:
        self.plan, self.params, self.profile = plan, plan.params, plan.profile
        self.sources, self.checkpoints = sources, checkpoints
        self.caption_names = sorted(self.params.captions) if plan.builds_caption_graph else []
        self.fingerprinter = CodeFingerprinter()
        self.records: dict[str, Settings] = {}

    def build_records(self) -> dict[str, Settings]:
        """Return the record of every stage instance in dvc.yaml, by stage id."""
        self.add_graph_stages()
        self.add_dataset_stages()
        self.add_pretraining_stages()
        for model, dataset, seed in product(self.params.models, self.params.datasets, self.params.seeds):
            self.add_run_stages(model, dataset, seed)
        self.add_summary_stages()
        return self.records

    def add_record(
        self, stage_id: str, settings: Settings | None, models: Sequence[str] = (), skip_reason: str = ""
    ) -> None:
        """Add the record of `stage_id`. If `settings` is None, the stage only outputs `skip_reason`."""
        if settings is None:
            self.records[stage_id] = {"settings": None, "note": skip_reason}
            return
        code = self.fingerprinter.compute_fingerprint(stage_id.partition("/")[0], models)
        settings = {key: _dump_config(value) for key, value in settings.items()}
        self.records[stage_id] = {"settings": settings, "models": list(models), "code": code}

    def add_graph_stages(self) -> None:
        plan = self.plan
        caption_ids = (get_stage_id("read_captions", name) for name in self.params.captions)
        for stage_id in ("read_terminology", *caption_ids, "organ_graph"):
            self.add_record(stage_id, self.sources.get(stage_id))
        settings: dict[str, Settings] = {}
        if plan.builds_caption_graph:
            link_settings = {"link": self.profile.link, "captions": self.caption_names}
            settings["link"] = link_settings | {"checkpoints": self.checkpoints["link"]}
            settings["build_graph"] = {"kg": self.params.kg}
            settings["embed_graph"] = {"embed_graph": plan.get_section("embed_graph")}
        if plan.runs_pretraining:
            config, checkpoints = plan.get_section("embed_concepts"), self.checkpoints["embed_concepts"]
            settings["embed_concepts"] = {"embed_concepts": config, "checkpoints": checkpoints}
        for name in ("link", "build_graph", "embed_graph", "embed_concepts"):
            self.add_record(name, settings.get(name))
        caption_graph = {"kg": self.params.kg.model_copy(update={"shuffle_edges": False})}
        self.add_record("triples", self.sources.get("triples", caption_graph) if plan.needs_triples else None)

    def get_encoding_settings(self, view_count: int) -> Settings:
        return {"vision": self.profile.vision, "views": view_count, "checkpoints": self.checkpoints["vision"]}

    def add_dataset_stages(self) -> None:
        imports_weights = any(map(self.is_continued, self.params.models))
        for name, dataset in self.params.datasets.items():
            for stage_id in (get_stage_id("read_questions", name), get_stage_id("split", name)):
                self.add_record(stage_id, self.sources[stage_id])
            scoring_id = get_stage_id("read_scoring", name)
            self.add_record(scoring_id, self.sources.get(scoring_id))
            audit = {"trained_on": dataset.trained_on, "captions": self.caption_names}
            self.add_record(get_stage_id("audit", name), audit | {"imports_weights": imports_weights})
            encoding = self.get_encoding_settings(self.profile.encode_images.views)
            self.add_record(get_stage_id("encode_images", name), encoding)

    def add_pretraining_stages(self) -> None:
        plan, captions = self.plan, {"captions": self.caption_names}
        overlap = captions | {"datasets": sorted(self.params.datasets)}
        self.add_record("find_overlap", overlap if plan.runs_pretraining else None)
        for name in self.params.captions:
            encoding = self.get_encoding_settings(view_count=0) if plan.runs_pretraining else None
            self.add_record(get_stage_id("encode_caption_images", name), encoding)
        settings = self.get_start_from_settings("stage_one")
        if plan.runs_pretraining:
            settings = dict(plan.get_section("pretrain")) | captions
            settings |= {"vision": self.profile.vision, "checkpoints": self.checkpoints["pretrain"]}
        self.add_record("pretrain", settings)
        for model in self.params.models:
            inputs = {
                "uses_stage_one": plan.uses_stage_one(model),
                "uses_organ_graph": plan.uses_organ_graph(model),
                "uses_triples": plan.uses_triples(model),
            }
            self.add_record(get_stage_id("fingerprint_inputs", model), inputs)

    def get_start_from_settings(self, kind: str) -> Settings | None:
        directory = getattr(self.params.start_from, kind)
        return {"start_from": str(directory), "digest": hash_files([directory])} if directory else None

    def add_run_stages(self, model: str, dataset_name: str, seed: int) -> None:
        params, dataset = self.params, self.params.datasets[dataset_name]
        names = "finetune", "predict", "evaluate", "card"
        finetune_id, predict_id, evaluate_id, card_id = stage_ids = [
            get_stage_id(name, model, dataset_name, seed) for name in names
        ]
        skip_reason = ""
        if not params.is_scheduled(model, dataset_name):
            skip_reason = f"`{model}` is not trained on `{dataset_name}`: see its `models` in {PARAMS_FILE}."
        elif dataset.trained_on:
            model_run = get_run_name(model, dataset.trained_on, seed)
            skip_reason = f"`{dataset_name}` is only for testing. Its model is `{model_run}`."
        if skip_reason:
            for stage_id in stage_ids:
                self.add_record(stage_id, None, skip_reason=skip_reason)
            return

        section = self.plan.get_section(model)
        training = section.training.resolve_for_format(dataset.format)
        # A refit trains on every validation row, which would leak into scores or exceed `train_fraction`.
        if params.score_on == "validation" or dataset.train_fraction < 1:
            training = training.model_copy(update={"refit": False})
        settings = self.get_start_from_settings(model) or {
            "model": section.model.model_dump(mode="json", exclude=POSTPROCESSING_KEYS),
            "vision": self.profile.vision,
        }
        settings["checkpoints"] = self.checkpoints[model]
        settings["opinions"] = section.model.opinions
        settings["graph_answers"] = self.plan.get_graph_answer_settings(model)
        self.add_record(finetune_id, settings | {"training": training}, [model])
        if fold_count := dataset.cross_validation_folds:
            first_directory = ARTIFACTS.get_model(get_run_name(model, dataset_name, seed), fold=0)
            self.records[finetune_id]["note"] = (
                f"`{dataset_name}` is cross-validated, so each fold has its own. Use one of "
                f"{first_directory} to {get_fold_name(fold_count - 1)}."
            )
        self.add_record(predict_id, {"score_on": params.score_on}, [model])
        self.add_record(evaluate_id, {"score_on": params.score_on})
        self.add_record(card_id, {"sources": self.describe_provenance([model], [dataset_name])})

    def add_summary_stages(self) -> None:
        params = self.params
        runs = [run for run in self.plan.list_runs() if params.is_scored(run["dataset"])]
        transfer_runs = [run for run in runs if run["trained_on"]]
        public_runs = [
            run
            for run in runs
            if run["seed"] == min(params.seeds)
            and not (self.is_private(run["dataset"]) or self.plan.uses_private_triples(run["model"]))
        ]
        for name, stage_runs in (("predict_transfer", transfer_runs), ("gallery", public_runs)):
            models = sorted({run["model"] for run in stage_runs})
            self.add_record(name, {"runs": stage_runs} if stage_runs else None, models)
        self.add_record("evaluate_transfer", {"runs": transfer_runs} if transfer_runs else None)
        self.add_record("evaluate_external", self.sources.get("evaluate_external"))
        self.add_record("summarize_validation", {"runs": [run for run in runs if not run["trained_on"]]})
        systems = params.external_source.systems if params.external_source else {}
        external = {name: system.dataset for name, system in systems.items()}
        settings = {
            "params": params.model_dump(mode="json", exclude={"runtime"}, exclude_none=True),
            "profile": self.profile.model_dump(mode="json", exclude_none=True),
        }
        sources = self.describe_provenance(params.scheduled_models, list(params.datasets))
        self.add_record(
            "report", {"runs": runs, "external": external, "sources": sources, "settings": settings}
        )

    def is_private(self, dataset_name: str) -> bool:
        """Return whether `dataset_name` or its `trained_on` (the vocabulary's source) is private."""
        dataset = self.params.datasets[dataset_name]
        return dataset.private or self.params.datasets[dataset.trained_on or dataset_name].private

    def is_continued(self, model: str) -> bool:
        start_from = self.params.start_from
        return bool(getattr(start_from, model) or (self.plan.uses_stage_one(model) and start_from.stage_one))

    def describe_provenance(self, models: Sequence[str], dataset_names: Sequence[str]) -> Settings:
        """Return the provenance of `models` and `dataset_names` for cards and reports, without paths."""
        plan, params = self.plan, self.params

        def describe_source(source: Any, *keys: str) -> Settings:
            flags = {
                "private": getattr(source, "private", False),
                "synthetic": source.path.is_relative_to(DEMO_DIRECTORY),
            }
            return {key: getattr(source, key) for key in ("format", *keys)} | flags

        organ_graph_source = "derived from the caption graph"
        if plan.organ_graph_path:
            organ_graph_source = (
                "the triples of `organ_graph.path`" if params.organ_graph.path else "SLAKE's KG directory"
            )
        triples_origin = "knowledge" if params.knowledge else "slake" if plan.triples_path else "terminology"
        triples = {
            "origin": triples_origin,
            "private": bool(params.knowledge and params.knowledge.private),
            "synthetic": bool(plan.triples_path and plan.triples_path.is_relative_to(DEMO_DIRECTORY)),
        }
        return {
            "profile": params.profile,
            "terminology": params.terminology and describe_source(params.terminology),
            "captions": {name: describe_source(source) for name, source in params.captions.items()},
            "datasets": {
                name: describe_source(params.datasets[name], "split", "train_fraction", "trained_on")
                | {"private": self.is_private(name)}
                for name in dataset_names
            },
            "models": {
                model: {
                    "display_name": plan.get_section(model).model.DISPLAY_NAME,
                    "is_continued": self.is_continued(model),
                    "uses_stage_one": plan.uses_stage_one(model),
                    "organ_graph_is_derived": plan.uses_organ_graph(model) and not plan.organ_graph_path,
                    "organ_graph_source": organ_graph_source if plan.uses_organ_graph(model) else None,
                    "triples": triples if plan.uses_triples(model) else None,
                }
                for model in models
            },
        }


def _dump_config(value: Any) -> Any:
    return value.model_dump(mode="json") if isinstance(value, BaseModel) else value

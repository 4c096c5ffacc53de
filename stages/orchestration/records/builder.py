"""Build each stage's record, with only the settings that the stage reads, to minimize cache invalidation."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from pipeline.paths import PARAMS_FILE, get_run_name
from pipeline.provenance import is_private_run
from pipeline.registry import POSTPROCESSING_KEYS, get_config_class

from ..runner.code_fingerprint import CodeFingerprinter
from ..runner.declaration import get_stage_id
from ..runner.record import StageRecord
from . import settings as stage_settings
from .checkpoints import Pins, replace_locations
from .plan import Plan
from .provenance import describe_provenance
from .settings import SourceSettings, StageSettings

RUN_STAGES = ("finetune", "fit_graph_answers", "postprocess", "predict", "evaluate", "card")
UNUSED_NOTE = "No configured run uses this stage, so it is skipped."


class RecordBuilder:
    """Collect the records of all stages.

    Args:
        plan: The validated settings.
        sources: The output of `fingerprint_sources`.
        pins: The output of `pin_checkpoints`.
    """

    def __init__(self, plan: Plan, sources: dict[str, SourceSettings], pins: dict[str, Pins]) -> None:
        self.plan, self.params, self.profile = plan, plan.params, plan.profile
        self.sources, self.pins = sources, pins
        self.caption_names = sorted(self.params.captions) if plan.builds_caption_graph else []
        self.fingerprinter = CodeFingerprinter()
        self.records: dict[str, StageRecord] = {}

    def build_records(self) -> dict[str, StageRecord]:
        """Return the record of every stage instance in dvc.yaml, by stage id."""
        self.add_graph_stages()
        self.add_pretraining_stages()
        for dataset in self.params.datasets:
            self.add_dataset_stages(dataset)
        for model, dataset in product(self.params.models, self.params.datasets):
            self.add_run_stages(model, dataset)
        self.add_summary_stages()
        return self.records

    def add_record(
        self,
        stage_id: str,
        settings: StageSettings | None,
        pins: Pins | None = None,
        models: Sequence[str] = (),
        skip_reason: str = UNUSED_NOTE,
    ) -> None:
        """Add the record of `stage_id`, which is skipped if `settings` is None.

        Args:
            pins: The checkpoints that the stage loads. The record then holds none of their locations.
            models: The model packages that the stage loads.
        """
        if settings is None:
            self.records[stage_id] = StageRecord(note=skip_reason)
            return
        content = settings.model_dump(mode="json")
        self.records[stage_id] = StageRecord(
            settings=content if pins is None else replace_locations(content, pins),
            checkpoints={pin.reference: pin.fingerprint for pin in (pins or {}).values()},
            models=list(models),
            code=self.fingerprinter.compute_fingerprint(stage_id.partition("/")[0], models),
        )

    def add_graph_stages(self) -> None:
        plan = self.plan
        caption_ids = (get_stage_id("read_captions", name) for name in self.params.captions)
        for stage_id in ("read_terminology", *caption_ids):
            self.add_record(stage_id, self.sources.get(stage_id))
        settings: dict[str, StageSettings] = {}
        if plan.builds_caption_graph:
            settings["link"] = stage_settings.LinkSettings(
                link=self.profile.link, captions=self.caption_names
            )
            settings["build_graph"] = stage_settings.GraphSettings(kg=self.params.kg)
            config = plan.get_section("embed_graph")
            settings["embed_graph"] = stage_settings.GraphEmbeddingSettings(embed_graph=config)
        if plan.runs_pretraining:
            config = plan.get_section("embed_concepts")
            settings["embed_concepts"] = stage_settings.ConceptEmbeddingSettings(embed_concepts=config)
        for name in ("link", "build_graph", "embed_graph", "embed_concepts"):
            self.add_record(name, settings.get(name), self.pins.get(name))

    def add_pretraining_stages(self) -> None:
        plan, vision = self.plan, self.profile.vision
        overlap = encoding = pretraining = None
        if plan.runs_pretraining:
            datasets = sorted(self.params.datasets)
            overlap = stage_settings.OverlapSettings(captions=self.caption_names, datasets=datasets)
            encoding = stage_settings.EncodingSettings(vision=vision, views=0)
            job = stage_settings.PretrainingJobSettings(
                **dict(plan.get_section("pretrain")), vision=vision, captions=self.caption_names
            )
            pretraining = stage_settings.PretrainingSettings(private=plan.is_private_stage_one, job=job)
        elif directory := self.params.start_from.stage_one:
            pretraining = stage_settings.PretrainingSettings(
                private=plan.is_private_stage_one, start_from=str(directory)
            )
        self.add_record("find_overlap", overlap)
        for name in self.params.captions:
            self.add_record(get_stage_id("encode_caption_images", name), encoding, self.pins["vision"])
        self.add_record("pretrain", pretraining, self.pins["pretrain"])

    def add_dataset_stages(self, name: str) -> None:
        plan = self.plan
        for stage_name in ("read_questions", "split", "read_scoring", "organ_graph"):
            stage_id = get_stage_id(stage_name, name)
            self.add_record(stage_id, self.sources.get(stage_id))
        triples_id, triples = get_stage_id("triples", name), None
        if triples_id in self.sources:
            triples = stage_settings.TriplesSettings(files=self.sources[triples_id])
        elif plan.needs_triples(name):
            triples = stage_settings.TriplesSettings(
                kg=self.params.kg.model_copy(update={"shuffle_edges": False})
            )
        self.add_record(triples_id, triples)
        audit = stage_settings.AuditSettings(
            trained_on=self.params.datasets[name].trained_on,
            captions=self.caption_names,
            imports_weights=any(map(plan.is_continued, self.params.models)),
        )
        self.add_record(get_stage_id("audit", name), audit)
        views = self.profile.encode_images.views
        encoding = stage_settings.EncodingSettings(vision=self.profile.vision, views=views)
        self.add_record(
            get_stage_id("encode_images", name),
            encoding if plan.needs_shared_features(name) else None,
            self.pins["vision"],
        )
        retrieval = stage_settings.RetrievalSettings(
            retrieve_facts=self.profile.retrieve_facts, vision=self.profile.vision
        )
        self.add_record(
            get_stage_id("retrieve_facts", name),
            retrieval if plan.needs_facts(name) else None,
            self.pins["retrieve_facts"],
        )

    def add_run_stages(self, model: str, dataset: str) -> None:
        plan, params = self.plan, self.params
        trained_on, is_trained = params.datasets[dataset].trained_on, model in plan.list_models(dataset)
        inputs = None
        if is_trained:
            inputs = stage_settings.InputSettings(
                uses_stage_one=plan.uses_stage_one(model),
                uses_organ_graph=plan.uses_organ_graph(model),
                uses_shared_vision=plan.get_model_config(model).uses_shared_vision,
                uses_facts=plan.uses_facts(model, dataset),
            )
        self.add_record(get_stage_id("fingerprint_inputs", model, dataset), inputs)
        self.add_model_encoding_stage(model, dataset)
        settings = self.collect_run_settings(model, dataset) if is_trained else {}
        pins = {"finetune": self.pins[model], "fit_graph_answers": self.pins[f"{model}.graph_answers"]}
        for name, seed in product(RUN_STAGES, params.seeds):
            skip_reason = UNUSED_NOTE
            if not params.is_scheduled(model, dataset):
                skip_reason = f"`{model}` is not trained on `{dataset}`: see its `models` in {PARAMS_FILE}."
            elif trained_on:
                model_run = get_run_name(model, trained_on, seed)
                skip_reason = f"`{dataset}` is only for testing. Its model is `{model_run}`."
            models = [] if name in ("evaluate", "card") else [model]
            stage_id = get_stage_id(name, model, dataset, seed)
            self.add_record(stage_id, settings.get(name), pins.get(name), models, skip_reason)

    def add_model_encoding_stage(self, model: str, dataset: str) -> None:
        stage_id = get_stage_id("encode_model_images", model, dataset)
        config_class: Any = get_config_class(model)
        if not (config_class.CACHED_ENCODER and self.params.is_scheduled(model, dataset)):
            self.add_record(stage_id, None)
            return
        source = self.describe_model_source(model, include=config_class.ENCODER_SETTINGS)
        location = source.get("start_from") or source["model"]["checkpoint"]
        settings = stage_settings.ModelSourceSettings[config_class](**source)
        self.add_record(stage_id, settings, {location: self.pins[model][location]}, [model])

    def describe_model_source(self, model: str, include: set[str] | None = None) -> dict[str, Any]:
        """Return the fields of `ModelSourceSettings`. `include` selects among the model's settings."""
        if directory := getattr(self.params.start_from, model):
            return {"start_from": str(directory)}
        config = self.plan.get_section(model).model
        return {"model": config.model_dump(include=include, exclude=POSTPROCESSING_KEYS)}

    def collect_run_settings(self, model: str, dataset: str) -> dict[str, StageSettings]:
        """Return the settings of each of `RUN_STAGES` that is not skipped."""
        plan, params = self.plan, self.params
        section, entry = plan.get_section(model), params.datasets[dataset]
        training = section.training.resolve_for_format(entry.format)
        # A refit trains on every validation row, which would leak into scores or exceed `train_fraction`.
        if params.score_on == "validation" or entry.train_fraction < 1 or training.is_skipped:
            training = training.model_copy(update={"refit": False})
        config_class: Any = get_config_class(model)
        sources = describe_provenance(plan, [model], [dataset])
        settings: dict[str, StageSettings] = {
            "finetune": stage_settings.FinetuningSettings[config_class](
                training=training,
                vision=self.profile.vision,
                uses_facts=plan.uses_facts(model, dataset),
                **self.describe_model_source(model),
            ),
            "postprocess": stage_settings.PostprocessingSettings(
                opinions=section.model.opinions, private=plan.is_private_network(model, dataset)
            ),
            **dict.fromkeys(
                ["predict", "evaluate"], stage_settings.ScoringSettings(score_on=params.score_on)
            ),
            "card": stage_settings.CardSettings(sources=sources),
        }
        if plan.uses_triples(model, dataset):
            settings["fit_graph_answers"] = stage_settings.GraphAnswerTrainingSettings(
                graph_answers=section.model.graph_answers
            )
        return settings

    def add_summary_stages(self) -> None:
        params = self.params
        sources = describe_provenance(self.plan, params.scheduled_models, list(params.datasets))
        runs = [run for run in self.plan.list_runs() if params.is_scored(run["dataset"])]
        transfer_runs = [run for run in runs if run["trained_on"]]
        public_runs = [
            run
            for run in runs
            if run["seed"] == min(params.seeds) and not is_private_run(sources, run["model"], run["dataset"])
        ]
        for name, stage_runs, loads_models in (
            ("predict_transfer", transfer_runs, True),
            ("evaluate_transfer", transfer_runs, False),
            ("gallery", public_runs, True),
            ("summarize_validation", [run for run in runs if not run["trained_on"]], False),
        ):
            models = sorted({run["model"] for run in stage_runs}) if loads_models else []
            settings = stage_settings.RunListSettings(runs=stage_runs) if stage_runs else None
            self.add_record(name, settings, models=models)
        self.add_record("evaluate_external", self.sources.get("evaluate_external"))
        systems = params.external_source.systems if params.external_source else {}
        report = stage_settings.ReportSettings(
            runs=runs,
            external={name: system.dataset for name, system in systems.items()},
            sources=sources,
            displayed_settings={
                "params": params.model_dump(mode="json", exclude={"runtime"}, exclude_none=True),
                "profile": self.profile.model_dump(mode="json", exclude_none=True),
            },
        )
        self.add_record("report", report)

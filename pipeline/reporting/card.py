"""Render a model card. It contains counts and scores, but no row or image of the data."""

import json
from collections.abc import Mapping
from typing import Any

from ..data.download.catalog import CATALOG
from ..origin import PRIVATE_DATA_HEADING
from ..paths import ALIASES_FILE, ARTIFACTS, TRIPLES_FILE, get_fold_name
from ..provenance import ModelProvenance, Provenance, SourceProvenance, TriplesProvenance
from .formatting import describe_folds, format_audit, format_score_rows
from .runs import Run, RunGroup

HUB_TASK = "visual-question-answering"
ROCO_ATTRIBUTION = (
    "ROCO (Pelka et al. 2018). Licence: each image has its article's own, listed in the set's licences.txt"
)
CONTINUED_NOTICE = "- It started from a model that was trained elsewhere, whose data and licences apply too."
PRIVATE_DATA_NOTICE = (
    f"- **{PRIVATE_DATA_HEADING}.** The weights and config.json can reveal it, and under `recall` "
    "they hold a vector of each training image and question, with its answer. Share with care."
)
UMLS_NOTICE = (
    "- **Holds licensed content.** {} UMLS concept names. Share the model only as the UMLS license and its "
    "source vocabularies allow."
)
PRIVATE_TRIPLES_NOTICE = (
    f"- **Holds private triples.** {TRIPLES_FILE} lists every one, and config.json and {ALIASES_FILE} name "
    "some of their entities. Share with care."
)
RERANKER_DROPPED_NOTICE = "Its reranker was dropped, because it significantly lowered validation accuracy."
LIMITATIONS = """\
- For research only. This is not a medical device, and no answer should guide a patient's care.
- An image or a question unlike its training data is usually flagged, but not always.
- Confidence was calibrated on this dataset's validation questions, and does not carry over to other data.
- Scores are exact matches after one normalisation. Questions must be in English.
- The pretrained checkpoints named in config.json have licences of their own."""


def render_model_card(run: Run, audit: Mapping[str, Any], sources: Provenance) -> str:
    """Return the model card of `run` as Markdown, with the Hugging Face Hub's metadata.

    Args:
        audit: The content of the dataset's audit.json.
        sources: The provenance record from the `check` stage, with at least the run's model and dataset.
    """
    dataset, display_name = sources["datasets"][run.dataset], sources["models"][run.model]["display_name"]
    summary = RunGroup(run.model, run.dataset, [run]).compute_summary(display_name)
    train_fraction = dataset["train_fraction"]
    fraction_clause = "" if train_fraction == 1 else f", with {train_fraction:.0%} of its training rows"
    return "\n\n".join(
        [
            _format_metadata(run, dataset, summary["overall"]),
            f"# {display_name}, trained on `{run.dataset}`",
            f"A model for medical visual question answering, made by kgvqa with the `{sources['profile']}` "
            f"profile and seed {run.seed}. {_describe_location(run, sources['models'][run.model])}",
            '```sh\nkgvqa ask DIRECTORY scan.png "Which organ is abnormal?"\n```',
            "## Data",
            _format_data_sources(run, sources),
            f"The split is `{dataset['split']}`{fraction_clause}. {format_audit(audit)}",
            f"## Accuracy on {run.metrics['scored_on']} questions (%)",
            _format_score_table(summary),
            *([f"**{warning}**"] if (warning := run.describe_collapse()) else []),
            *([RERANKER_DROPPED_NOTICE] if run.details.get("opinions_dropped") else []),
            "## Limits",
            LIMITATIONS + "\n",
        ]
    )


def _format_metadata(run: Run, dataset: SourceProvenance, accuracy: float) -> str:
    """Return the YAML front matter. Values are JSON, so a name such as `no` or `1e3` stays a string."""
    result = {
        "task": {"type": HUB_TASK},
        "dataset": {
            "name": run.dataset,
            "type": "synthetic" if dataset["synthetic"] else dataset["format"],
            "split": run.metrics["scored_on"],
        },
        "metrics": [{"type": "accuracy", "value": round(accuracy, 1)}],
    }
    metadata = {
        "library_name": "kgvqa",
        "pipeline_tag": HUB_TASK,
        "language": "en",
        "tags": ["medical", run.model],
        "model-index": [{"name": run.name, "results": [result]}],
    }
    return "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in metadata.items()), "---"])


def _describe_location(run: Run, model: ModelProvenance) -> str:
    exception = ", apart from the base model that config.json names" * model["has_base_model"]
    if not run.fold_count:
        return f"This directory is all that it needs{exception}:"
    first_directory = ARTIFACTS.get_fitted_model(run.name, fold=0)
    return (
        f"It was cross-validated, so there are {run.fold_count} models, from `{first_directory}` "
        f"to `{get_fold_name(run.fold_count - 1)}`. Each of those directories is all that its model needs"
        f"{exception}. Share this card with it."
    )


def _format_data_sources(run: Run, sources: Provenance) -> str:
    dataset, model = sources["datasets"][run.dataset], sources["models"][run.model]
    caption_sources, training = sources["captions"].values(), model["datasets"][run.dataset]
    lines = [f"- Questions: {_format_attribution(dataset)}."]
    if model["is_continued"]:
        lines.append(CONTINUED_NOTICE)
    uses_captions = training["organ_graph_is_derived"] or (
        model["uses_stage_one"] and not model["is_continued"]
    )
    if uses_captions:
        lines += [f"- Captions: {_format_attribution(source)}." for source in caption_sources]
        if sources["terminology"]:
            lines.append(f"- Terminology: {_format_attribution(sources['terminology'])}.")
    if organ_graph_source := training["organ_graph_source"]:
        lines.append(f"- Organ graph: {organ_graph_source.removesuffix('.')}.")
    lines += _format_triples_source(training["triples"], sources["terminology"])
    if training["private"]:
        lines.append(PRIVATE_DATA_NOTICE)
    return "\n".join(lines)


def _format_triples_source(
    triples: TriplesProvenance | None, terminology: SourceProvenance | None
) -> list[str]:
    """Return the Markdown list items on the source of `triples`, with any redistribution restriction."""
    if not triples:
        return []
    if triples["origin"] == "slake":
        source = SourceProvenance(format="slake", private=False, synthetic=triples["synthetic"])
        lines = [f"- Triples: the KG directory of {_format_attribution(source)}."]
    elif triples["origin"] == "knowledge":
        lines = ["- Triples: the files of `knowledge.path`, under their makers' license."]
        lines += [PRIVATE_TRIPLES_NOTICE] * triples["private"]
    else:
        assert terminology
        lines = [f"- Triples: the caption graph's facts, from {_format_attribution(terminology)}."]
    if not (terminology and triples["has_aliases"]):
        return lines
    lines.append(f"- Aliases: {_format_attribution(terminology)}.")
    if terminology["format"] == "umls" and not terminology["synthetic"]:
        has_facts = triples["origin"] == "terminology"
        files = f"{TRIPLES_FILE} and {ALIASES_FILE} list" if has_facts else f"{ALIASES_FILE} lists"
        lines.append(UMLS_NOTICE.format(files))
    return lines


def _format_score_table(summary: Mapping[str, Any]) -> str:
    (row,) = format_score_rows([summary])
    for header in ("Model", "Dataset", "Seeds"):
        del row[header]
    table = f"| {' | '.join(row)} |\n|{'---|' * len(row)}\n| {' | '.join(row.values())} |"
    return "\n\n".join([table, *describe_folds([summary])])


def _format_attribution(source: SourceProvenance) -> str:
    source_format = source["format"]
    if source["synthetic"]:
        return "kgvqa's synthetic demo set, which says nothing about real images"
    if source_format == "table":
        return "a private table" if source["private"] else "a public table, under its makers' licence"
    if source_format == "obo":
        return "OBO ontologies, each under its own licence"
    if source_format == "roco":
        return ROCO_ATTRIBUTION
    if catalog_entry := CATALOG.get(source_format):
        return f"{catalog_entry.title}. Licence: {catalog_entry.license}"
    return f"data in the `{source_format}` format, under its makers' licence"

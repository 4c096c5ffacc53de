"""Write the report: a self-contained HTML page, beside the score tables."""

import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl
from jinja2 import Environment, StrictUndefined

from ..json_io import read_json
from ..origin import ModelOrigin
from ..paths import ArtifactPaths
from ..privacy import redact_paths
from ..provenance import Provenance, is_private_run
from ..saliency.rendering import GRAD_CAM_DESCRIPTION, format_color_key
from .citations import format_cited_example, format_fact
from .figures import plot_calibration, plot_curves
from .formatting import TableRow, describe_folds, format_audit, format_score, format_score_rows
from .graph import CaptionGraph
from .graph_layout import compute_graph_layout
from .headline import compute_headline
from .published import PAPER_GRAPH_LABEL, PAPER_GRAPH_STATS, compare_with_paper
from .runs import Run, RunGroup, group_runs
from .tables import format_breakdown_tables, write_score_tables

TEMPLATE_FILE = Path(__file__).with_name("page.html")
METRIC_HEADERS = {"accuracy": "Overall", "extracted_accuracy": "Extracted"}
EMPTY_CELLS = {"", "–"}
TEXT_METRIC_HEADERS = {
    "bleu_1": "BLEU-1", "bleu_4": "BLEU-4", "meteor": "METEOR", "cider": "CIDEr",
    "token_recall": "Token recall", "token_f1": "Token F1",
}  # fmt: skip
GRAPH_STAT_HEADERS = {
    "nodes": "Nodes", "edges": "Edges", "relations": "Relations", "isolated_nodes": "Isolated nodes",
    "captions_covered": "Captions covered (%)", "mrr": "TransE MRR", "hits_at_10": "TransE Hits@10",
}  # fmt: skip


def write_report(
    runs: Sequence[Run],
    artifacts: ArtifactPaths,
    sources: Provenance,
    settings: Mapping[str, object],
    origins: Mapping[str, ModelOrigin],
    output_directory: Path,
) -> str:
    """Write index.html, citation.txt and the score tables, and return the content of scores.txt.

    Args:
        runs: Scored runs, each with its dataset's audit.json in its directory.
        sources: The provenance record from the `check` stage.
        settings: The resolved params and profile, which the page shows as JSON, without local paths.
        origins: What trained each run, by its name.
    """
    groups = group_runs(runs)
    groups_by_dataset = {
        name: list(members) for name, members in groupby(groups, lambda group: group.dataset)
    }
    first_seed_runs = [group.runs[0] for group in groups if not group.is_external]
    public_runs = [run for run in first_seed_runs if not is_private_run(sources, run.model, run.dataset)]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    html = environment.from_string(TEMPLATE_FILE.read_text(encoding="utf-8")).render(
        scored_on=runs[0].metrics["scored_on"],
        datasets={
            name: _build_dataset_section(members, sources) for name, members in groups_by_dataset.items()
        },
        has_synthetic_data=any(dataset["synthetic"] for dataset in sources["datasets"].values()),
        has_private_data=len(public_runs) < len(first_seed_runs),
        has_sentences=any(group.may_answer_in_sentences for group in groups),
        curves=_plot_training_curves(first_seed_runs, artifacts),
        calibration=plot_calibration(first_seed_runs),
        graph=_build_graph_section(artifacts),
        gallery=[
            example | {"run": run.name}
            for run in public_runs
            for example in read_json(artifacts.get_gallery(run.name))
        ],
        answer_counts=[record for run in public_runs for record in _count_answers(run)],
        grad_cam_description=GRAD_CAM_DESCRIPTION,
        color_key=format_color_key(),
        format_fact=format_fact,
        settings=json.dumps(redact_paths(settings, artifacts.root.parent), indent=2),
        environments=_describe_origins(origins),
    )
    (output_directory / "index.html").write_text(html, encoding="utf-8")
    (output_directory / "citation.txt").write_text(format_cited_example(public_runs), encoding="utf-8")
    return write_score_tables(groups, sources, output_directory)


def _build_dataset_section(groups: Sequence[RunGroup], sources: Mapping[str, Any]) -> dict[str, Any]:
    """Return the headline, tables and notes for the systems that were scored on one dataset."""
    summaries = [group.compute_summary(group.get_display_name(sources)) for group in groups]
    headline = compute_headline(groups, sources)
    main_header = METRIC_HEADERS[headline.metric]
    # A narrow screen shows only the first three columns.
    leading_headers = ("Model", main_header, "Overall", "95% interval", "Extracted", "Extracted interval")
    score_rows = [
        {header: row[header] for header in leading_headers if header in row}
        | {header: cell for header, cell in row.items() if header != "Dataset"}
        | compare_with_paper(group.model, summary, sources)
        for row, group, summary in zip(format_score_rows(summaries), groups, summaries, strict=True)
    ]
    breakdowns = [
        *((f"By {column}", rows) for (_, column), rows in format_breakdown_tables(groups, sources).items()),
        ("By content type", _format_content_type_rows(groups, sources)),
        (
            "Open answers",
            [_format_open_answer_row(g, sources) for g in groups if g.runs[0].details["open_answers"]],
        ),
    ]
    return {
        "headline": headline,
        "main_header": main_header,
        "question_count": summaries[0]["questions"],
        "fold_count": groups[0].fold_count,
        "trained_on": sources["datasets"][groups[0].dataset]["trained_on"],
        "has_baseline": any(group.model == "baseline" for group in groups),
        "scores": _drop_empty_columns(score_rows),
        "notes": describe_folds(summaries),
        "warnings": [
            warning for group in groups for run in group.runs if (warning := run.describe_collapse())
        ],
        "audit": format_audit(read_json(groups[0].runs[0].directory / "audit.json")),
        "breakdowns": [(title, _drop_empty_columns(rows)) for title, rows in breakdowns if rows],
    }


def _describe_origins(origins: Mapping[str, ModelOrigin]) -> dict[str, list[str]]:
    """Return the names of the runs that share each description of a device, precision and versions."""
    names_by_description: dict[str, list[str]] = {}
    for name, origin in origins.items():
        features = ", ".join(
            f"{kind.replace('_', ' ')} in {precision}" for kind, precision in origin.feature_precision.items()
        )
        versions = ", ".join(f"{package} {version}" for package, version in origin.versions.items())
        description = f"Device: {origin.device}. Cached features: {features or 'none'}. {versions}."
        names_by_description.setdefault(description, []).append(name)
    return names_by_description


def _drop_empty_columns(rows: Sequence[TableRow]) -> list[TableRow]:
    headers = [header for header in rows[0] if any(row[header] not in EMPTY_CELLS for row in rows)]
    return [{header: row[header] for header in headers} for row in rows]


def _count_answers(run: Run) -> list[dict[str, Any]]:
    """Count the predictions of `run` for each combination of values of the gallery's filters."""
    schema = {"correct": pl.Boolean, "answer_type": pl.String, "content_type": pl.String}
    counts = pl.read_ndjson(run.predictions_file, schema=schema).group_by(
        run=pl.lit(run.name),
        outcome=pl.when("correct").then(pl.lit("right")).otherwise(pl.lit("wrong")),
        kind="answer_type",
        content="content_type",
        maintain_order=True,
    )
    return counts.len("count").to_dicts()


def _average_detail(group: RunGroup, *keys: str) -> float:
    """Return the mean over seeds of the value at the path `keys` in details.json."""
    values: list[Any] = [run.details for run in group.runs]
    for key in keys:
        values = [value[key] for value in values]
    return sum(values) / len(values)


def _format_content_type_rows(groups: Sequence[RunGroup], sources: Mapping[str, Any]) -> list[TableRow]:
    rows = []
    for content_type, metrics in groups[0].runs[0].details["content_types"].items():
        row = {"Content type": content_type, "Questions": f"{metrics['questions']:,}"}
        for group in groups:
            accuracy = _average_detail(group, "content_types", content_type, "accuracy")
            row[group.get_display_name(sources)] = format_score(accuracy)
        rows.append(row)
    return rows


def _format_open_answer_row(group: RunGroup, sources: Mapping[str, Any]) -> TableRow:
    row = {"Model": group.get_display_name(sources)}
    for name, header in TEXT_METRIC_HEADERS.items():
        mean = _average_detail(group, "open_answers", name)
        row[header] = f"{mean:.2f}" if name == "cider" else format_score(mean)
    return row


def _plot_training_curves(runs: Sequence[Run], artifacts: ArtifactPaths) -> dict[str, str]:
    """Return the plots that have data, by title. A cross-validated run contributes its fold 0."""

    def list_curve_files(split: str, metric: str) -> dict[str, Path]:
        return {
            f"{run.name}, fold 0" if run.fold_count else run.name: artifacts.get_curve_file(
                run.name, split, metric, 0 if run.fold_count else None
            )
            for run in runs
        }

    pretraining_files = {
        f"{split}, {metric} path": artifacts.get_curve_file("pretrain", split, metric, None)
        for split in ("train", "validation")
        for metric in ("vision", "knowledge")
    }
    specifications = (
        ("Pretraining", "Loss for a caption", pretraining_files),
        ("Fine-tuning", "Training loss", list_curve_files("train", "loss")),
        ("Validation", "Accuracy (%)", list_curve_files("validation", "overall")),
    )
    return {
        f"{title}: {y_label}": plot
        for title, y_label, files in specifications
        if (plot := plot_curves(title, y_label, files))
    }


def _build_graph_section(artifacts: ArtifactPaths) -> dict[str, Any] | None:
    """Return the statistics table and layout of the caption graph, or None if no graph was built."""
    if not artifacts.graph_stats.is_file():
        return None
    graph_stats = read_json(artifacts.graph_stats)
    if artifacts.transe_metrics.is_file():
        graph_stats |= read_json(artifacts.transe_metrics)
    rows = [
        {"Graph": label}
        | {
            header: "–" if stats.get(key) is None else f"{stats[key]:,}"
            for key, header in GRAPH_STAT_HEADERS.items()
        }
        for label, stats in (("This run", graph_stats), (PAPER_GRAPH_LABEL, PAPER_GRAPH_STATS))
    ]
    layout = compute_graph_layout(CaptionGraph(artifacts).to_networkx())
    return {"rows": _drop_empty_columns(rows), "layout": layout}

"""Tabulate scored runs. Accuracies are by exact match, in percent, and differences are paired."""

from collections.abc import Mapping, Sequence

import polars as pl

from pipeline.evaluation.compare import Comparison, compare_runs
from pipeline.reporting.formatting import TableRow, format_score, format_score_rows
from pipeline.reporting.runs import RunGroup
from pipeline.reporting.study import KNOWLEDGE_CONTENT_TYPE, get_display_name

REFERENCE_MODEL = "baseline"
DATASET_NAMES = {"slake": "SLAKE", "vqa_rad": "VQA-RAD"}
SCORE_HEADERS = ("Model", "Seeds", "Overall", "95% interval", "Open", "Closed", "Question only")
CITATION_SCHEMA = pl.Schema(
    {"correct": pl.Boolean(), "abstained": pl.Boolean(), "facts": pl.List(pl.Struct({"head": pl.String}))}
)


def tabulate_accuracy(groups: Sequence[RunGroup]) -> list[TableRow]:
    """Return each model's scores, and its difference from `REFERENCE_MODEL` on the same dataset."""
    references = {group.dataset: group for group in groups if group.model == REFERENCE_MODEL}
    scores = format_score_rows([group.compute_summary(get_display_name(group.model)) for group in groups])
    return [
        {"Dataset": get_dataset_name(group.dataset)}
        | {header: row[header] for header in SCORE_HEADERS}
        | {"Difference": "" if group is reference else compare_groups(reference, group).format_cell()}
        for group, row in zip(groups, scores, strict=True)
        for reference in [references[group.dataset]]
    ]


def tabulate_headline(groups: Sequence[RunGroup]) -> list[TableRow]:
    """Return one row for each dataset, with each model's overall score."""
    rows: dict[str, TableRow] = {}
    for group in groups:
        name = get_display_name(group.model)
        row = rows.setdefault(group.dataset, {"Test accuracy, %": get_dataset_name(group.dataset)})
        row[name] = format_score(group.compute_summary(name)["overall"])
    return list(rows.values())


def get_dataset_name(dataset: str) -> str:
    return DATASET_NAMES.get(dataset, dataset)


def tabulate_graph_answers(groups: Sequence[RunGroup]) -> list[TableRow]:
    """Return each model's accuracy without and with the graph. Counts are summed over its seeds."""
    table = []
    for group in groups:
        rows = pl.concat(pl.read_ndjson(run.predictions_file, schema=CITATION_SCHEMA) for run in group.runs)
        is_correct = rows.filter(pl.col("facts").list.len() > 0)["correct"]
        comparison = compare_runs(group.directories, group.directories, network_alone=(True, False))
        table.append(
            {
                "Model": get_display_name(group.model),
                "Network alone": format_score(comparison.first),
                "With the graph": format_score(comparison.second),
                "Difference": comparison.format_cell(),
                "Correct citations": f"{is_correct.sum():,} of {len(is_correct):,}",
                "Abstentions": f"{rows['abstained'].sum():,} of {rows.height:,}",
            }
        )
    return table


def tabulate_variants(groups_by_variant: Mapping[str, Sequence[RunGroup]]) -> list[TableRow]:
    """Return each variant's difference from the first one of its model, overall and on knowledge questions.

    The second pair of columns is omitted if every question is a knowledge question.
    """
    pairs = [(variant, group) for variant, groups in groups_by_variant.items() for group in groups]
    references: dict[str, RunGroup] = {}
    table = []
    for variant, group in sorted(pairs, key=lambda pair: pair[1].model):
        reference = references.setdefault(group.model, group)
        overall = compare_groups(reference, group)
        knowledge = compare_groups(reference, group, KNOWLEDGE_CONTENT_TYPE)
        columns = [("Accuracy", "Difference", overall)]
        columns += [("On knowledge", "Its difference", knowledge)] * (knowledge.questions < overall.questions)
        row = {"Model": get_display_name(group.model), "Variant": f"`{variant}`"}
        for score_header, difference_header, comparison in columns:
            row[f"{score_header} (n={comparison.questions:,})"] = format_score(comparison.second)
            row[difference_header] = "" if group is reference else comparison.format_cell()
        table.append(row)
    return table


def compare_groups(reference: RunGroup, group: RunGroup, content_type: str | None = None) -> Comparison:
    return compare_runs(reference.directories, group.directories, content_type)

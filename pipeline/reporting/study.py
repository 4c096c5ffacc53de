"""Tabulate a study: each variant's scores, and its paired difference from the first variant.

Differences between variants use `network_alone`, because postprocessing can mask an ablation's effect.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..evaluation.compare import Comparison, compare_runs
from ..registry import get_config_class, list_model_names
from .formatting import (
    describe_folds,
    format_csv,
    format_latex_table,
    format_score,
    format_score_rows,
    format_text_table,
)
from .runs import Run, RunGroup, group_runs

KNOWLEDGE_CONTENT_TYPE = "Knowledge"


def write_study_tables(study_directory: Path, variants: Sequence[str], compare_with: str = "first") -> str:
    """Write scores.{txt,csv,tex} for the variants that have results, and return the content of scores.txt.

    Args:
        compare_with: "first", or "network_alone" to compare each variant before and after postprocessing.
    """
    is_self_comparison = compare_with == "network_alone"
    difference_header = "Gain over network" if is_self_comparison else "Network difference"
    knowledge_header = "On knowledge" if is_self_comparison else "Network on knowledge"
    variant_groups = [
        (variant, group)
        for variant in variants
        for group in group_runs(map(Run.load, study_directory.glob(f"{variant}/*/")))
    ]
    include_knowledge = any(_has_knowledge_questions(group) for _, group in variant_groups)
    summaries = [group.compute_summary(get_display_name(group.model)) for _, group in variant_groups]
    reference_groups: dict[tuple[str, str], RunGroup] = {}
    csv_rows, table_rows = [], []
    score_rows = format_score_rows(summaries)
    for (variant, group), summary, score_row in zip(variant_groups, summaries, score_rows, strict=True):
        reference = None
        if not is_self_comparison:
            reference = reference_groups.setdefault((group.model, group.dataset), group)
        try:
            comparison = _compare_groups(reference, group)
        except InputError as error:
            raise InputError(f"{error} Rerun every variant, or remove {study_directory}.") from error
        csv_row = {"variant": variant} | summary | _get_difference_fields(comparison)
        csv_row["p_value"] = comparison.p_value
        table_row = {"Variant": variant} | {  # the differences are in exact match
            header: cell for header, cell in score_row.items() if not header.startswith("Extracted")
        }
        table_row[difference_header] = _format_difference(comparison, group is reference)
        if include_knowledge:
            knowledge_comparison, knowledge_accuracy = None, None
            if _has_knowledge_questions(group):
                knowledge_comparison = _compare_groups(reference, group, KNOWLEDGE_CONTENT_TYPE)
                knowledge_accuracy = knowledge_comparison.second
            csv_row["knowledge"] = knowledge_accuracy
            csv_row |= _get_difference_fields(knowledge_comparison, prefix="knowledge_")
            table_row[knowledge_header] = format_score(knowledge_accuracy)
            table_row["Its difference"] = _format_difference(knowledge_comparison, group is reference)
        gigaflops = group.runs[0].details["gigaflops"]
        csv_rows.append(csv_row | {"gigaflops": gigaflops})
        table_rows.append(table_row | {"GFLOPs": f"{gigaflops:.3g}"})

    title = f"{study_directory.name}: accuracy on {csv_rows[0]['scored_on']} questions (%)"
    footnotes = [f"{footnote}\n" for footnote in describe_folds(summaries)] + [
        f"{variant}: {warning}\n"
        for variant, group in variant_groups
        for run in group.runs
        if (warning := run.describe_collapse())
    ]
    contents_by_name = {
        "scores.txt": format_text_table(title, table_rows) + "".join(footnotes),
        "scores.csv": format_csv(csv_rows),
        "scores.tex": format_latex_table(table_rows),
    }
    for name, content in contents_by_name.items():
        (study_directory / name).write_text(content, encoding="utf-8")
    return contents_by_name["scores.txt"]


def get_display_name(model: str) -> str:
    """Return the model's display name, or `model` if its package was removed after the variant ran."""
    return get_config_class(model).DISPLAY_NAME if model in list_model_names() else model


def _has_knowledge_questions(group: RunGroup) -> bool:
    return KNOWLEDGE_CONTENT_TYPE.lower() in map(str.lower, group.runs[0].details["content_types"])


def _compare_groups(
    reference: RunGroup | None, group: RunGroup, content_type: str | None = None
) -> Comparison:
    """Compare the groups on `network_alone`. Without `reference`, compare `group`'s raw and final scores."""
    return compare_runs(
        (reference or group).directories,
        group.directories,
        content_type,
        network_alone=(True, reference is not None),
    )


def _get_difference_fields(comparison: Comparison | None, prefix: str = "") -> dict[str, Any]:
    lower_bound, upper_bound = (comparison and comparison.interval) or (None, None)
    return {
        f"{prefix}difference": comparison and comparison.difference,
        f"{prefix}difference_low": lower_bound,
        f"{prefix}difference_high": upper_bound,
    }


def _format_difference(comparison: Comparison | None, is_reference: bool) -> str:
    return comparison.format_cell() if comparison and not is_reference else ""

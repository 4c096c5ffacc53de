"""Write the report's score tables as text, CSV and LaTeX."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

from ..escaping import escape_control_characters
from ..json_io import read_json
from .formatting import (
    TableRow,
    describe_folds,
    format_audit,
    format_csv,
    format_latex_table,
    format_score,
    format_score_rows,
    format_text_table,
)
from .runs import RunGroup

FOOTNOTE_WIDTH = 100
EXTRACTION_NOTE = (
    "Extracted is the accuracy after extracting the answer from free text. Other scores are exact matches."
)


def write_score_tables(groups: Sequence[RunGroup], sources: Mapping[str, Any], output_directory: Path) -> str:
    """Write scores.{txt,csv,tex} and any breakdowns.csv, and return the content of scores.txt.

    Args:
        groups: Scored runs, each with its dataset's audit.json in its directory.
        sources: The provenance record from the `check` stage.
    """
    summaries = [group.compute_summary(group.get_display_name(sources)) for group in groups]
    score_rows = format_score_rows(summaries)
    runs = [run for group in groups for run in group.runs]
    audits = {run.dataset: format_audit(read_json(run.directory / "audit.json")) for run in runs}
    footnotes = [
        *describe_folds(summaries),
        *([EXTRACTION_NOTE] if "Extracted interval" in score_rows[0] else []),
        *(
            f"{run.name} has no prediction for {unanswered_count:,} questions, which count as incorrect."
            for run in runs
            if (unanswered_count := run.metrics.get("unanswered"))
        ),
        *(warning for run in runs if (warning := run.describe_collapse())),
        *(f"{dataset}: {audit}" for dataset, audit in audits.items()),
    ]
    score_text = format_text_table(f"Accuracy on {summaries[0]['scored_on']} questions (%)", score_rows)
    score_text += "".join(fill(footnote, FOOTNOTE_WIDTH) + "\n" for footnote in footnotes)
    for (dataset, column), rows in format_breakdown_tables(groups, sources).items():
        score_text += "\n" + format_text_table(f"{dataset}, by {column}", rows)

    contents_by_name = {
        "scores.txt": score_text,
        "scores.csv": format_csv(summaries),
        "scores.tex": format_latex_table(score_rows),
    }
    if breakdown_records := _list_breakdown_records(groups, sources):
        contents_by_name["breakdowns.csv"] = format_csv(breakdown_records)
    for name, content in contents_by_name.items():
        (output_directory / name).write_text(content, encoding="utf-8")
    return score_text


def format_breakdown_tables(
    groups: Sequence[RunGroup], sources: Mapping[str, Any]
) -> dict[tuple[str, str], list[TableRow]]:
    """Return a table for each dataset and `breakdown` column: one row per value, one column per system."""
    tables: dict[tuple[str, str], dict[str, TableRow]] = {}
    for record in _list_breakdown_records(groups, sources):
        rows = tables.setdefault((record["dataset"], record["column"]), {})
        cells = {"Group": escape_control_characters(record["value"]), "Questions": f"{record['questions']:,}"}
        score = format_score(record["accuracy"])
        if record["extracted_accuracy"] != record["accuracy"]:
            score += f" (extracted {format_score(record['extracted_accuracy'])})"
        rows.setdefault(record["value"], cells)[record["model"]] = score
    return {key: list(rows.values()) for key, rows in tables.items()}


def _list_breakdown_records(groups: Sequence[RunGroup], sources: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the rows of breakdowns.csv."""
    records = []
    for group in groups:
        system = {"model": group.get_display_name(sources), "dataset": group.dataset}
        for column, scores_by_value in group.compute_breakdowns().items():
            for value, scores in scores_by_value.items():
                record = system | {"column": column, "value": value, "questions": scores["questions"]}
                for prefix in ("", "extracted_"):
                    record[f"{prefix}accuracy"] = scores[f"{prefix}accuracy"]
                    record[f"{prefix}low"], record[f"{prefix}high"] = scores[f"{prefix}interval"] or (
                        None,
                        None,
                    )
                records.append(record)
    return records

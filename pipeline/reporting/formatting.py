"""Format scores and leak audits as text, CSV or LaTeX, escaping user-provided strings."""

import csv
import re
from collections.abc import Mapping, Sequence
from io import StringIO
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

TableRow = dict[str, str]  # column header to formatted cell
LATEX_ESCAPES = str.maketrans({
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$",
    "–": "--", **{character: "\\" + character for character in "&%$#_{}"},
})  # fmt: skip
OPTIONAL_HEADERS = ("Folds", "Extracted", "Network alone")  # omitted if no row has a value


def format_score(value: float | None) -> str:
    return "–" if value is None else f"{value:.1f}"


def format_score_rows(summaries: Sequence[Mapping[str, Any]]) -> list[TableRow]:
    """Format results of `RunGroup.compute_summary` as the score table, without empty optional columns."""
    rows = [_format_score_row(summary) for summary in summaries]
    empty_headers = [header for header in OPTIONAL_HEADERS if all(row[header] == "–" for row in rows)]
    if all(summary["extracted_overall"] in (None, summary["overall"]) for summary in summaries):
        empty_headers.append("Extracted interval")  # it would repeat the other interval
    return [{header: cell for header, cell in row.items() if header not in empty_headers} for row in rows]


def describe_folds(summaries: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return a footnote for each cross-validated dataset in the results of `RunGroup.compute_summary`."""
    fold_counts = {summary["dataset"]: summary["folds"] for summary in summaries if summary["folds"]}
    return [
        f"{dataset}: scores are means over {fold_count} folds, and ± is the standard deviation over folds. "
        "The interval is that of the pooled out-of-fold predictions."
        for dataset, fold_count in fold_counts.items()
    ]


def _format_score_row(summary: Mapping[str, Any]) -> TableRow:
    def format_mean(prefix: str) -> str:
        deviation = summary[f"{prefix}deviation"]
        return format_score(summary[f"{prefix}overall"]) + (
            "" if deviation is None else f" ± {deviation:.1f}"
        )

    def format_interval(prefix: str) -> str:
        lower_bound, upper_bound = summary[f"{prefix}low"], summary[f"{prefix}high"]
        return "–" if lower_bound is None else f"{lower_bound:.1f}–{upper_bound:.1f}"

    unleaked_count = summary["unleaked_questions"]
    unleaked_suffix = "" if unleaked_count is None else f" (n={unleaked_count:,})"
    return {
        "Model": summary["model"],
        "Dataset": summary["dataset"],
        "Seeds": str(summary["seeds"] or "–"),
        "Folds": str(summary["folds"] or "–"),
        "Questions": f"{summary['questions']:,}",
        "Open": format_score(summary["open"]),
        "Closed": format_score(summary["closed"]),
        "Overall": format_mean(prefix=""),
        "95% interval": format_interval(prefix=""),
        "Extracted": format_mean(prefix="extracted_"),
        "Extracted interval": format_interval(prefix="extracted_"),
        "Unleaked": format_score(summary["unleaked"]) + unleaked_suffix,
        "Network alone": format_score(summary["network_alone"]),
        "Question only": format_score(summary["question_only"]),
        "Shuffled images": format_score(summary["shuffled_images"]),
    }


def format_audit(audit: Mapping[str, Any]) -> str:
    """Summarize the counts of audit.json, with one sentence for each kind of leak."""

    def format_count(count_key: str, total_key: str, predicate: str) -> str:
        match_count, noun = audit[count_key], total_key.replace("_", " ")
        verb = "are" if match_count > 1 else "is"
        count_text = f"{match_count:,}" if match_count else "None"
        return f"{count_text} of the {audit[total_key]:,} {noun} {verb} {predicate}."

    if audit["test_patients_in_training"] is None:
        subject = "training data" if audit["test_patients"] else "dataset"
        patients = f"The {subject} has no patient column, so test patients in training cannot be detected."
    else:
        patients = format_count("test_patients_in_training", "test_patients", "in training")

    match audit["test_images_in_pretraining_sources"]:
        case None:
            pretraining = "The pretraining data of the `start_from` model is unknown."
        case 0:
            pretraining = "No test image is in the caption sources."
        case image_count:
            pretraining = f"Pretraining excludes the {image_count:,} that the caption sources also contain."

    causes = {
        "repeated": audit["repeated_questions"],
        "reworded": audit["reworded_questions"],
        "templated": audit["templated_questions"],
    }
    cause_list = [f"{leak_count:,} {cause}" for cause, leak_count in causes.items() if leak_count]
    if audit["test_patients_in_training"]:
        cause_list.append("all that are about a training patient")
    leakage_text = f"leaked ({', '.join(cause_list)})" if cause_list else "leaked"
    sentences = [
        patients,
        format_count("test_images_in_training", "test_images", "in training"),
        pretraining,
        format_count("leaked_questions", "test_questions", leakage_text),
    ]
    if "folds" in audit:
        sentences.insert(0, "Each fold is audited against its own training rows, and the counts are summed.")
    if unseen_count := audit["unseen_answers"]:
        sentences.append(f"For {unseen_count:,} of the questions, no valid answer occurs in training.")
    return " ".join(sentences)


def format_text_table(title: str, rows: Sequence[TableRow]) -> str:
    table = Table(
        title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True
    )
    for header in rows[0]:
        is_text_column = any(row[header][:1].isalpha() for row in rows)
        table.add_column(header.replace(" ", "\n", 1), justify="left" if is_text_column else "right")
    for row in rows:
        table.add_row(*row.values())
    buffer = StringIO()
    Console(file=buffer, width=200, color_system=None, markup=False, emoji=False).print(table)
    return "".join(f"{line.rstrip()}\n" for line in buffer.getvalue().splitlines())


def format_csv(rows: Sequence[Mapping[str, Any]], delimiter: str = ",", include_header: bool = True) -> str:
    buffer = StringIO()
    writer = csv.writer(buffer, delimiter=delimiter, lineterminator="\n")
    if include_header:
        writer.writerow(rows[0])
    for row in rows:
        writer.writerow(_escape_formula(cell) if isinstance(cell, str) else cell for cell in row.values())
    return buffer.getvalue()


def format_latex_table(rows: Sequence[TableRow]) -> str:
    """Return a `tabular` environment that requires the booktabs package."""
    header, *body = (
        " & ".join(cell.translate(LATEX_ESCAPES) for cell in cells) + r" \\"
        for cells in (rows[0], *(row.values() for row in rows))
    )
    alignments = "".join("l" if cell[:1].isalpha() else "r" for cell in rows[0].values())
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _escape_formula(cell: str) -> str:
    """Prevent CSV injection: prefix formulas with an apostrophe, and convert carriage returns to newlines."""
    return re.sub(r"\r\n?", "\n", f"'{cell}" if re.match(r"\s*[=+@-]", cell) else cell)

"""Record each experiment's tables in one tracked file, and render them between markers in the docs."""

import re
import subprocess
from pathlib import Path
from typing import Any, TypedDict

from filelock import FileLock

from pipeline.errors import InputError
from pipeline.json_io import read_json, write_json
from pipeline.paths import DVC_FILE, PARAMS_FILE, PROFILES_DIRECTORY, STATE_DIRECTORY, STUDIES_FILE
from pipeline.reporting.formatting import TableRow

RECORD_FILE = Path("docs/results.json")
DOCUMENT_PATTERNS = ("README.md", "docs/**/*.md")
MEASURED_PATHS = (
    "benchmarks", "kg", "pipeline", "stages", "requirements.txt", DVC_FILE, PARAMS_FILE, PROFILES_DIRECTORY,
    STUDIES_FILE,
)  # fmt: skip
TABLE_PATTERN = re.compile(r"(<!-- table: (\w+) -->\n).*?(?=<!-- end -->)", re.DOTALL)
NUMERIC_CELL_PATTERN = re.compile(r"[-+\d–]|$")
PROVENANCE_TABLE = "provenance"

type Tables = dict[str, list[TableRow]]


class Experiment(TypedDict):
    commit: str
    machine: str
    tables: Tables


def get_clean_commit() -> str:
    """Return the current commit. Raise InputError if code or settings differ from it."""
    if changes := _run_git("status", "--porcelain", "--", *MEASURED_PATHS):
        raise InputError(f"A figure is recorded with its commit. Commit or undo these changes:\n{changes}")
    return _run_git("rev-parse", "--short", "HEAD")


def _run_git(*arguments: Any) -> str:
    return subprocess.check_output(["git", *arguments], text=True).rstrip()


def describe_machine() -> str:
    import torch

    from pipeline.devices import supports_bf16

    precision = "bfloat16" if supports_bf16(torch.device("cpu")) else "float32"
    return f"{torch.cpu.get_capabilities()['cpu_name']}, {precision}"


def record_experiment(name: str, experiment: Experiment) -> None:
    """Replace the experiment's entry, and render the docs. Experiments may run concurrently."""
    with FileLock(STATE_DIRECTORY / "results.lock"):
        record = (read_json(RECORD_FILE) if RECORD_FILE.exists() else {}) | {name: experiment}
        write_json(RECORD_FILE, dict(sorted(record.items())))
        for file, text in render_documents(Path()).items():
            file.write_text(text, encoding="utf-8")


def read_tables(root: Path) -> Tables:
    """Return every recorded table by name, and the table of each experiment's commit and machine."""
    record: dict[str, Experiment] = read_json(root / RECORD_FILE)
    provenance = [
        {"Experiment": f"`{name}`", "Commit": f"`{experiment['commit']}`", "Machine": experiment["machine"]}
        for name, experiment in record.items()
    ]
    tables = {name: rows for experiment in record.values() for name, rows in experiment["tables"].items()}
    return tables | {PROVENANCE_TABLE: provenance}


def render_documents(root: Path) -> dict[Path, str]:
    """Return the text of each document that has table markers, with the recorded tables between them."""
    tables = read_tables(root)
    files = (file for pattern in DOCUMENT_PATTERNS for file in root.glob(pattern))
    texts = {file: file.read_text(encoding="utf-8") for file in files}
    return {
        file: TABLE_PATTERN.sub(lambda match: match[1] + format_table(tables.get(match[2], [])), text)
        for file, text in texts.items()
        if TABLE_PATTERN.search(text)
    }


def format_table(rows: list[TableRow]) -> str:
    if not rows:
        return "\nNot measured.\n\n"
    alignments = {
        header: "--:" if all(NUMERIC_CELL_PATTERN.match(row[header]) for row in rows) else "---"
        for header in rows[0]
    }
    lines = [list(alignments), *([row[header] for header in alignments] for row in rows)]
    header_line, *body_lines = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join(["", header_line, f"|{'|'.join(alignments.values())}|", *body_lines, "", ""])

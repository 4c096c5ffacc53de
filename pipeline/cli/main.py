"""The `kgvqa` command. Subcommands import their dependencies lazily, which keeps `--help` fast."""

import os
import stat
import sys
from collections.abc import Callable
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path

import typer

from ..errors import InputError
from ..escaping import escape_control_characters
from ..paths import DVC_FILE
from ..startup import configure_process
from . import execution, models, query, results, setup

PROJECT_CLI_MODULE = "pipeline.cli.main"
PROJECT_CLI_FILE = Path("pipeline/cli/main.py")
COMMANDS_BY_PANEL: dict[str, dict[str, Callable[..., None]]] = {
    "Set up": {
        "init": setup.init_project,
        "download": setup.download_data,
        "configure": setup.configure_data,
        "preflight": setup.run_preflight,
    },
    "Run": {"plan": execution.print_plan, "run": execution.run_stages, "study": execution.run_study_variants},
    "Answer questions": {
        "ask": models.ask_model,
        "explain": models.explain_answer,
        "serve": models.serve_model,
        "query": query.query_triples,
    },
    "Inspect results": {
        "graph": results.inspect_graph,
        "export": results.export_splits,
        "score": results.score_file,
        "compare": results.compare_scores,
    },
}

app = typer.Typer(
    help="Knowledge-enhanced medical visual question answering. For research: not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, commands in COMMANDS_BY_PANEL.items():
    for name, command in commands.items():
        app.command(name, rich_help_panel=panel)(command)


def find_project_directory(working_directory: Path) -> Path | None:
    """Return the nearest project at or above `working_directory` that the user owns, or None.

    The project's code is executed, so two kinds of directory that may contain untrusted files are
    skipped: shared directories with the sticky bit, such as /tmp, and saved models.
    """
    for directory in (working_directory, *working_directory.parents):
        if not ((directory / DVC_FILE).is_file() and (directory / PROJECT_CLI_FILE).is_file()):
            continue
        status = directory.stat()
        is_shared = status.st_mode & stat.S_ISVTX
        is_saved_model = (directory / "config.json").is_file() and any(directory.glob("*.safetensors"))
        if status.st_uid == os.geteuid() and not (is_shared or is_saved_model):
            return directory
        print(
            f"Running the installed kgvqa: the code in {str(directory)!r} may not be yours.", file=sys.stderr
        )
    return None


def main() -> None:
    """Run the command line, with the enclosing project's copy of the code for every command except `init`."""
    configure_process()
    if isinstance(sys.stdout, TextIOWrapper):  # the locale may not be able to encode a table's text
        sys.stdout.reconfigure(errors="backslashreplace")
    has_project_command = len(sys.argv) > 1 and sys.argv[1] != "init" and not sys.argv[1].startswith("-")
    is_installed_copy = __name__ != PROJECT_CLI_MODULE
    try:
        if has_project_command and is_installed_copy and (directory := find_project_directory(Path.cwd())):
            sys.path.insert(0, str(directory))
            import_module(PROJECT_CLI_MODULE).main()
        else:
            app()
    except (InputError, OSError) as error:
        sys.exit(escape_control_characters(str(error)))

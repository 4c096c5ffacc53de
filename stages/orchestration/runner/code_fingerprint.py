"""Fingerprint the code that a stage imports, ignoring comments, docstrings and formatting."""

import ast
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pipeline.paths import STATE_DIRECTORY

from .digests import hash_value

CACHE_DIRECTORY = STATE_DIRECTORY / "syntax"
DATA_FILE_NAME = re.compile(r"[\w-]+\.[a-z]\w*")
# These decide when and where a stage writes, or only re-export names, so they change no output's content.
EXCLUDED_PREFIXES = (
    "stages/orchestration/", "pipeline/paths.py", "kg/paths.py", "pipeline/__init__.py", "kg/__init__.py",
)  # fmt: skip


class CodeFingerprinter:
    """Compute code digests. They are cached per instance, so detecting a file change requires a new one."""

    def __init__(self) -> None:
        self.cache_salt = sys.version.encode() + Path(__file__).read_bytes()
        self.files: dict[str, tuple[str, list[str]]] = {}

    def compute_fingerprint(self, stage_name: str, models: Sequence[str] = ()) -> str:
        return hash_value(self.collect_digests(stage_name, models))

    def collect_digests(self, stage_name: str, models: Sequence[str] = ()) -> dict[str, str]:
        """Return the digest of each file in the stage's import closure, by path.

        Function-level imports are included. `models` are the packages loaded through `pipeline.registry`.
        """
        pending_paths = [f"stages/{stage_name}.py"]
        pending_paths += [
            f"pipeline/models/{model}/{name}.py" for model in models for name in ("config", "model")
        ]
        digests = {}
        while pending_paths:
            if (path := pending_paths.pop()) not in digests and not path.startswith(EXCLUDED_PREFIXES):
                if path not in self.files:
                    self.files[path] = self._inspect_file(Path(path))
                digests[path], dependencies = self.files[path]
                pending_paths += dependencies
        return digests

    def _inspect_file(self, path: Path) -> tuple[str, list[str]]:
        """Return the file's digest, and the project files that it imports or names as data."""
        content = path.read_bytes()
        if path.suffix != ".py":
            return hashlib.sha256(content).hexdigest(), []
        cache_file = CACHE_DIRECTORY / hashlib.sha256(self.cache_salt + bytes(path) + content).hexdigest()
        try:
            summary = json.loads(cache_file.read_bytes())
        except OSError, ValueError:  # absent, or being written by another process
            summary = _summarize_module(path, content)
            CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
            cache_file.write_text(json.dumps(summary))
        return summary["digest"], list(filter(os.path.isfile, summary["candidates"]))


class _DocstringRemover(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_If(self, node: ast.If) -> Any:
        self.generic_visit(node)
        return node.orelse if isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING" else node


def _summarize_module(path: Path, content: bytes) -> dict[str, Any]:
    tree = _DocstringRemover().visit(ast.parse(content, str(path)))
    candidates = {parent / "__init__.py" for parent in path.parents[:-1]} | set(_iter_references(path, tree))
    return {
        "digest": hashlib.sha256(ast.dump(tree).encode()).hexdigest(),
        "candidates": sorted(candidate.as_posix() for candidate in candidates),
    }


def _iter_references(path: Path, tree: ast.AST) -> Iterator[Path]:
    """Yield the candidate paths of each import in `tree`, and of each string literal as a sibling file."""
    for node in ast.walk(tree):
        modules = []
        if isinstance(node, ast.Import):
            modules = [Path(*alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = Path(*path.parts[: -node.level]) if node.level else Path()
            module = package.joinpath(*(node.module or "").split("."))
            modules = [module, *(module / alias.name for alias in node.names)]
        elif isinstance(node, ast.Constant) and DATA_FILE_NAME.fullmatch(str(node.value)):
            yield path.with_name(str(node.value))
        for module in modules:
            yield from (Path(f"{module}.py"), module / "__init__.py")

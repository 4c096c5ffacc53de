"""Knowledge-enhanced medical visual question answering.

>>> kgvqa.load("artifacts/models/kg_cmi-slake-0").ask("scan.png", "Which organ is abnormal?")
>>> kgvqa.load("OWNER/NAME").ask("scan.png", "Which organ is abnormal?")
>>> kgvqa.load("artifacts/stage_one").caption("scan.png")
>>> kgvqa.load_knowledge("triples.csv").ask("How is gout treated?")
>>> kgvqa.kg.link_entities("No pneumothorax.", "ontologies/")
"""

# The imports are dynamic: torch is slow to import, and every stage would otherwise depend on `inference`.
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kg.query.knowledge import Knowledge

    from .captioning import CaptionPipeline
    from .inference import VQAPipeline

# Every entry point imports this package before any module that needs `fcntl`.
if sys.platform == "win32":
    sys.exit("kgvqa does not run on native Windows. Run `wsl --install`, and install kgvqa inside WSL.")


def load(
    directory: str | Path, triples: str | Path | None = None, *, revision: str | None = None, **options: Any
) -> "VQAPipeline | CaptionPipeline":  # noqa: UP037 (unquoted, inspect.signature fails)
    """Load a fine-tuned model or stage one from `directory`, which may be the Hub name "OWNER/NAME".

    `revision` is its branch, tag or commit, and is required if the name may be a mistyped path.
    `triples` is a file or a directory of triples, which override the triples saved with the model.
    `options` are `columns` and `relations`, as for `load_knowledge`.
    """
    directory = import_module(".hub.download", __name__).resolve_model(directory, revision)
    manifest, registry = import_module(".models.manifest", __name__), import_module(".registry", __name__)
    kind, _ = manifest.read_manifest(directory, *registry.list_model_names(), manifest.STAGE_ONE)
    if kind == manifest.STAGE_ONE:
        return import_module(".captioning", __name__).CaptionPipeline(directory, triples=triples)
    return import_module(".inference", __name__).VQAPipeline(directory, triples=triples, **options)


def load_knowledge(triples: str | Path, **options: Any) -> "Knowledge":  # noqa: UP037
    """Open a file or a directory of triples, whose `ask` method answers questions and cites them.

    `options` are `columns`, `relations`, `terminology`, `encoder` and `max_facts`: see `kg.load_knowledge`.
    """
    return _import_kg().load_knowledge(triples, **options)


def _import_kg() -> ModuleType:
    # In a project, `kg` is a sibling of `pipeline`. Once installed, it is a subpackage.
    return import_module("kg" if __name__ == "pipeline" else ".kg", __name__)


if not TYPE_CHECKING:  # mypy would accept every attribute of this package

    def __getattr__(name: str) -> ModuleType:
        if name != "kg":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _import_kg()

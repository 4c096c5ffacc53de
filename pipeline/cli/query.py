"""The command that asks a file of triples, without an image or a trained model."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .. import load_knowledge
from ..startup import pause_garbage_collection
from .console import print_escaped, validate_utf8
from .models import ColumnsOption, RelationsOption


@pause_garbage_collection()
def query_triples(
    question: Annotated[str, Argument(help="A question that names its entities.")],
    triples_path: Annotated[Path, Option("--triples", help="A file or directory of triples.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    columns: ColumnsOption = None,
    relations: RelationsOption = None,
    terminology: Annotated[
        Path | None, Option(help="OBO files, a UMLS release or a project, whose synonyms become aliases.")
    ] = None,
    encoder: Annotated[
        str | None,
        Option(help='Another sentence encoder, by Hub name or directory. "" uses none, and is faster.'),
    ] = None,
    max_facts: Annotated[int, Option(min=1, help="Cut a long answer to this many facts.")] = 20,
) -> None:
    """Answer a question from triples and cite them, or say why they do not answer it."""
    validate_utf8(question, "The question")
    knowledge = load_knowledge(
        triples_path,
        columns=columns,
        relations=relations,
        terminology=terminology,
        max_facts=max_facts,
        **({} if encoder is None else {"encoder": encoder}),
    )
    answer = knowledge.ask(question)
    print_escaped(json.dumps(answer.to_dict()) if as_json else answer)

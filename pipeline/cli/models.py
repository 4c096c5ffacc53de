"""Commands that run a trained model."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .. import load
from ..errors import InputError
from ..privacy import protect_output
from ..startup import import_transformers_for_inference, pause_garbage_collection
from .console import print_escaped, protect_redirected_output, validate_utf8

if TYPE_CHECKING:
    from ..postprocessing.predictor import Answer

ModelArgument = Annotated[str, Argument(help="A directory in artifacts/models/, or a Hub name, OWNER/NAME.")]
RevisionOption = Annotated[
    str | None, Option(help="The branch, tag or commit of a model on the Hugging Face Hub.")
]
FrameOption = Annotated[int | None, Option(help="The zero-based frame index in a multi-frame file.")]
TriplesOption = Annotated[
    Path | None, Option("--triples", help="A file or directory of triples that replace the model's own.")
]
ColumnsOption = Annotated[
    str | None, Option(help="The columns of --triples, as head=NAME,relation=NAME,tail=NAME,source=NAME.")
]
RelationsOption = Annotated[
    Path | None, Option(help="A YAML file of example questions for the graph's own relations.")
]
JSONOption = Annotated[bool, Option("--json", help="Print JSON.")]


def ask_model(
    model: ModelArgument,
    image: Annotated[Path, Argument(help="A JPEG, PNG, TIFF or DICOM file, or a table of questions.")],
    question: Annotated[str | None, Argument(help="The question. Omit it for a table.")] = None,
    frame: FrameOption = None,
    image_directory: Annotated[
        Path | None, Option("--images", help="The base directory of a table's image paths.")
    ] = None,
    as_json: JSONOption = False,
    triples_path: TriplesOption = None,
    columns: ColumnsOption = None,
    relations: RelationsOption = None,
    revision: RevisionOption = None,
) -> None:
    """Answer a question about an image, or every row of a table with the columns image and question."""
    from ..data.tables.table_io import TABLE_READERS
    from ..hub.download import resolve_model

    if question is not None:
        validate_utf8(question, "The question")
        model_dir = resolve_model(model, revision)
        answer = _load_model(model_dir, triples_path, columns, relations).ask(image, question, frame)
        alternatives = f"\nRunners-up: {', '.join(map(str, answer.runners_up))}" if answer.runners_up else ""
        print_escaped(json.dumps(answer.to_dict()) if as_json else _format_answer(answer) + alternatives)
    elif image.suffix.lower() not in TABLE_READERS:
        raise InputError(f"Add a question about {image}, or specify a table ({', '.join(TABLE_READERS)}).")
    else:
        protect_redirected_output()
        pipeline = _load_model(resolve_model(model, revision), triples_path, columns, relations)
        if not (records := pipeline.ask_table(image, image_directory)):
            raise InputError(f"{image}: has no rows. Add one row per question, with its image and question.")
        _print_records(records, as_json)


@pause_garbage_collection()
def _load_model(
    model_dir: Path, triples_path: Path | None, columns: str | None, relations: Path | None
) -> Any:
    if model_dir.is_dir():  # otherwise `load` reports the error without a slow import
        import_transformers_for_inference()
    return load(model_dir, triples=triples_path, columns=columns, relations=relations)


def _format_answer(answer: Answer) -> str:
    """Return the answer and its confidence, how the graph read the question, and each cited fact."""
    from ..reporting.citations import format_fact

    lines = [str(answer), *(f"Fact: {format_fact(fact._asdict())}" for fact in answer.facts)]
    if answer.total > len(answer.facts):
        lines.append(f"Showing {len(answer.facts):,} of {answer.total:,} facts.")
    if answer.query:
        lines.append(f"Read as: {answer.query}")
        if answer.query.not_considered:
            lines.append(f"Not considered: {'; '.join(answer.query.not_considered)}")
    return "\n".join(lines)


def _print_records(records: list[dict[str, Any]], as_json: bool) -> None:
    """Print every record of `ask_table`, then raise InputError if any row has an error."""
    from ..reporting.citations import format_facts
    from ..reporting.formatting import format_csv

    if as_json:
        print_escaped("\n".join(map(json.dumps, records)))
    else:
        csv_rows = [
            {column: value for column, value in record.items() if column != "facts"}
            | {"runners_up": "; ".join(candidate["answer"] for candidate in record["runners_up"])}
            | {"facts": format_facts(record.get("facts") or [], "; ")}
            | {"query": (record.get("query") or {}).get("text")}
            for record in records
        ]
        print_escaped(format_csv(csv_rows).removesuffix("\n"))
    if abstention_count := sum(bool(record.get("abstained")) for record in records):
        print_escaped(
            f"The graph cannot answer {abstention_count:,} of {len(records):,} rows. See their reason.",
            file=sys.stderr,
        )
    if flagged_count := sum(record.get("in_distribution") is False for record in records) - abstention_count:
        print_escaped(
            f"{flagged_count:,} of {len(records):,} rows have an image or question unlike the training data. "
            "They have in_distribution false, and no confidence.",
            file=sys.stderr,
        )
    if errors := [f"id {record['id']}: {record['error']}" for record in records if record.get("error")]:
        raise InputError("\n".join([*errors, f"{len(errors):,} of {len(records):,} rows have no answer."]))


def explain_answer(
    model: Annotated[
        str, Argument(help="A directory in artifacts/models/, artifacts/stage_one, or a Hub name.")
    ],
    image: Annotated[Path, Argument(help="A JPEG, PNG, TIFF or DICOM file.")],
    text: Annotated[str, Argument(help="A question, or for stage one a caption.")],
    output_file: Annotated[Path, Option("--out", help="The PNG file to write.")] = Path("explanation.png"),
    frame: FrameOption = None,
    triples_path: TriplesOption = None,
    columns: ColumnsOption = None,
    relations: RelationsOption = None,
    revision: RevisionOption = None,
) -> None:
    """Render Grad-CAM and the entity map for an answer, or stage one's attention for a caption's concepts."""
    from ..data.images.image_io import load_image
    from ..hub.download import resolve_model
    from ..models.manifest import read_manifest
    from ..registry import list_model_names

    validate_utf8(text, "The question or caption")
    overwrites_image = output_file.exists() and image.exists() and output_file.samefile(image)
    if output_file.suffix.lower() != ".png" or overwrites_image:
        raise InputError(f"{output_file}: --out must name a .png file other than the image.")
    model_dir = resolve_model(model, revision)
    model_kind, _ = read_manifest(model_dir, "stage_one", *list_model_names())
    if (triples_path or relations) and model_kind == "stage_one":
        raise InputError("--triples requires a model with graph answering. Stage one has none.")
    input_image = load_image(image, frame)
    protect_output(output_file)
    # These modules import torch, which is slow, so they are imported after input validation.
    with pause_garbage_collection():
        from ..saliency.concept_attention import compute_concept_maps
        from ..saliency.rendering import render_panels

    if model_kind == "stage_one":
        saliency_maps = compute_concept_maps(model_dir, input_image, text)
        print_escaped(f"Concepts: {', '.join(saliency_maps)}")
    else:
        explanation = _load_model(model_dir, triples_path, columns, relations).explain(input_image, text)
        answer = explanation.answer
        # The warning comes first, because the panel truncates a long title.
        title = str(answer) if answer.in_distribution else f"Unlike the training data: {answer.answer}"
        if answer.abstained:
            title = f"Not the answer, but the network's guess: {answer.network_answer}"
        saliency_maps = {f"Grad-CAM: {title}": explanation.heat}
        print_escaped(_format_answer(answer))
        if explanation.entity_map is not None:
            saliency_maps[f"Entity map: {explanation.entity}"] = explanation.entity_map
            print_escaped(f"Entity: {explanation.entity}")
        if answer.network_answer != answer.answer:
            print_escaped(f"The network alone answers: {answer.network_answer}")
        node_labels = [
            name if answer.confidence is None else f"{name} ({weight:.0%})"
            for name, weight in explanation.nodes
        ]
        if node_labels:
            print_escaped(f"Graph nodes: {', '.join(node_labels)}")
    render_panels(input_image, saliency_maps).save(output_file)
    print_escaped(f"Wrote {output_file}")


def serve_model(
    model: ModelArgument,
    port: Annotated[int, Option(min=1, max=65535)] = 7860,
    triples_path: TriplesOption = None,
    columns: ColumnsOption = None,
    relations: RelationsOption = None,
    revision: RevisionOption = None,
) -> None:
    """Serve a web page for asking questions, on localhost only."""
    from ..hub.download import format_hub_name, resolve_model

    model_dir = resolve_model(model, revision)
    from .page import serve_page  # imports torch, which is slow

    name = None if model_dir == Path(model) else format_hub_name(model, revision)
    serve_page(model_dir, port, name=name, triples_path=triples_path, columns=columns, relations=relations)

"""Commands that inspect a project's graph and scores."""

import json
import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import InputError
from ..paths import ARTIFACTS, PARAMS_FILE
from .console import print_escaped, protect_redirected_output, validate_utf8
from .models import JSONOption


class Split(StrEnum):
    TEST = "test"
    VALIDATION = "validation"


class Metric(StrEnum):
    ACCURACY = "accuracy"
    EXTRACTED_ACCURACY = "extracted_accuracy"


def inspect_graph(
    term: Annotated[str | None, Argument(help="A concept's name or id, or a triple's head or tail.")] = None,
    export_file: Annotated[
        Path | None, Option("--export", help="Write the whole graph to a .tsv or .graphml file.")
    ] = None,
) -> None:
    """Show a term's triples and its concept in the caption graph, or export that graph."""
    from ..reporting.graph import CaptionGraph, describe_term

    if not (term or export_file):
        raise InputError("Specify a concept or --export FILE.")
    if term:
        protect_redirected_output()
        print_escaped(describe_term(ARTIFACTS, term))
    if export_file:
        CaptionGraph(ARTIFACTS).export_graph(export_file)
        print_escaped(f"Wrote {export_file}")


def export_splits(
    dataset: Annotated[str, Argument(help="The dataset's name in params.yaml.")],
    output_directory: Annotated[
        Path, Option("--out", help="A new or empty directory, which git will ignore.")
    ],
    includes_facts: Annotated[
        bool, Option("--facts", help="Add the facts that `vlm` gets to each question's prompt.")
    ] = False,
) -> None:
    """Write a dataset's splits and PNG images for another system, also as LLaVA conversations."""
    from ..evaluation.dataset_export import export_dataset

    for name, row_count in export_dataset(ARTIFACTS, dataset, output_directory, includes_facts).items():
        print_escaped(f"Wrote {row_count:,} questions to {output_directory / name}")


def score_file(
    predictions: Annotated[Path, Argument(help="A table with the columns id and prediction.")],
    dataset: Annotated[str, Option(help="The dataset's name in params.yaml.")],
    split: Annotated[Split, Option("--part", help="The split to score.")] = Split.TEST,
    output_directory: Annotated[
        Path | None, Option("--out", help="Write the scored rows to this directory, for `compare`.")
    ] = None,
    id_column: Annotated[str | None, Option(help="The name of the column with the question ids.")] = None,
    prediction_column: Annotated[str | None, Option(help="The name of the predictions' column.")] = None,
    synonyms_file: Annotated[
        Path | None, Option("--synonyms", help="A table with the columns answer and synonym.")
    ] = None,
    verdicts_file: Annotated[
        Path | None, Option("--verdicts", help="A judge's table with the columns id and verdict.")
    ] = None,
    is_subset: Annotated[
        bool, Option("--subset", help="Score only the questions that have a row, for a sample.")
    ] = False,
) -> None:
    """Score another system's predictions by exact match, and after extracting answers from free text."""
    from ..evaluation.external import score_external_predictions, validate_dataset
    from ..evaluation.scoring_inputs import validate_references
    from ..project.settings import read_params

    validate_dataset(ARTIFACTS, dataset)
    if PARAMS_FILE.is_file() and (settings := read_params(PARAMS_FILE)["datasets"].get(dataset)):
        validate_references(ARTIFACTS, dataset, settings)
    options = {"id": id_column, "prediction": prediction_column}
    column_names = {column: name for column, name in options.items() if name}
    metrics = score_external_predictions(
        predictions,
        ARTIFACTS,
        dataset,
        split.value,
        output_directory,
        column_names,
        synonyms_file,
        verdicts_file,
        is_subset,
    )
    print_escaped(json.dumps(metrics, indent=1))
    if synonyms_file or verdicts_file:
        print_escaped(
            "--synonyms and --verdicts apply only to these predictions. To score every system alike, set "
            f"`synonyms` or `verdicts` under datasets.{dataset} in {PARAMS_FILE}.",
            sys.stderr,
        )


def compare_scores(
    first: Annotated[
        Path, Argument(help="A run directory in reports/, or reports/MODEL-DATASET for all of its seeds.")
    ],
    second: Annotated[
        Path | None, Argument(help="Another run. If omitted, compare FIRST with its network alone.")
    ] = None,
    content_type: Annotated[
        str | None, Option(help="Compare only questions of this content type, such as Knowledge.")
    ] = None,
    network_alone: Annotated[
        bool, Option("--network-alone", help="Use the predictions without reranker and graph.")
    ] = False,
    metric: Annotated[
        Metric, Option(help="accuracy is exact match, which fails an answer that is a sentence.")
    ] = Metric.EXTRACTED_ACCURACY,
    as_json: JSONOption = False,
) -> None:
    """Test whether the second run's accuracy differs from the first's, with a paired bootstrap."""
    from ..evaluation.compare import (
        compare_runs,
        count_missing_predictions,
        has_graph_answers,
        resolve_run_paths,
    )

    validate_utf8(content_type or "", "--content-type")
    if network_alone and not second:
        raise InputError("--network-alone requires two runs. Specify a second run, or remove the option.")
    is_network_alone = (network_alone or not second, network_alone)
    first_paths, second_paths = resolve_run_paths(first), resolve_run_paths(second or first)
    comparison = compare_runs(first_paths, second_paths, content_type, is_network_alone, metric.value)
    names = {
        "first_name": _describe_system(first, len(first_paths), is_network_alone[0]),
        "second_name": _describe_system(second or first, len(second_paths), is_network_alone[1]),
    }
    record, text = asdict(comparison) | names, comparison.format_text(**names)
    if not network_alone and (is_first := has_graph_answers(first_paths)) != has_graph_answers(second_paths):
        side = "first" if is_first else "second"
        networks = compare_runs(first_paths, second_paths, content_type, (True, True), metric.value)
        record |= {"only_graph_answers": side, "networks": asdict(networks)}
        text += f"\nOnly the {side} answers from the graph. Networks alone: {networks.format_difference()}"
    print_escaped(json.dumps(record) if as_json else text)
    for path in dict.fromkeys([*first_paths, *second_paths]):
        if missing_count := count_missing_predictions(path):
            print_escaped(
                f"{path} has no prediction for {missing_count:,} questions, which count as incorrect.",
                sys.stderr,
            )


def _describe_system(path: Path, seed_count: int, is_network_alone: bool) -> str:
    seeds = f", mean of {seed_count} seeds" if seed_count > 1 else ""
    return f"{path}{seeds}{', network alone' if is_network_alone else ''}"

"""Measure the precision and recall of a model's citations, and the effect of editing or deleting a triple.

Run `python -m benchmarks.citations MODEL_DIR` in a project with SLAKE. It uses the question templates and
questions of the split that `score_on` selects. The templates are model-generated and held out from training.
"""

import random
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Annotated

import polars as pl
import typer

from pipeline.data.accuracy import compute_exact_match
from pipeline.data.images.image_cache import ImageCache
from pipeline.graph_answers.training.fitting import fit_gate
from pipeline.json_io import read_json
from pipeline.knowledge import Triple, TripleStore, normalize_name
from pipeline.models.base import Candidate
from pipeline.models.feature_caches import create_feature_reader
from pipeline.paths import ARTIFACTS
from pipeline.postprocessing.predictor import Answer, Predictor, predict_rows

from .project import read_params, read_split_rows

TRIPLES_PER_TEMPLATE = 10
FOLD_COUNT = 5


class CitationBenchmark:
    def __init__(self, predictor: Predictor, rows: pl.DataFrame, cache: ImageCache) -> None:
        if not predictor.graph_answerer:
            raise SystemExit("The model was trained without graph_answers.")
        self.predictor, self.answerer, self.rows = predictor, predictor.graph_answerer, rows
        self.caches, self.rng = {"vision": cache}, random.Random(0)
        self.triples = self.answerer.graph.store.find_triples()
        self.scores: dict[str, list[bool]] = defaultdict(list)

    def score_named_questions(self, templates_by_relation: dict[str, list[str]]) -> None:
        """Fill each template with random heads, and ask the graph."""
        for relation, templates in templates_by_relation.items():
            triples = [triple for triple in self.triples if triple.relation == relation]
            for template in templates:
                for triple in self.rng.sample(triples, TRIPLES_PER_TEMPLATE):
                    facts = self.answerer.knowledge.ask(template.format(head=triple.head.lower())).facts
                    self.scores["Named head, recall"].append(triple in facts)
                    self.scores["Named head, precision"] += [triple in facts] * bool(facts)

    def score_rows(self, label: str, rows: pl.DataFrame) -> list[Answer]:
        answers = predict_rows(self.predictor, self.caches, rows)
        matches = compute_exact_match(rows, [answer.answer for answer in answers])
        network_matches = compute_exact_match(rows, [answer.network_answer for answer in answers])
        self.scores[f"{label}, accuracy"] += matches.to_list()
        self.scores[f"{label}, accuracy of the network"] += network_matches.to_list()
        for answer, is_correct, fact in zip(answers, matches, rows["fact"], strict=True):
            self.scores[f"{label}, precision"] += [is_correct] * bool(answer.facts)
            self.scores[f"{label}, recall"] += [is_correct and bool(answer.facts)] * bool(fact)
            self.scores[f"{label}, abstentions"].append(answer.abstained)
        return answers

    def cross_validate_gate(self) -> None:
        """Score each fold of images with a gate that is fitted on the other folds."""
        network = Predictor(self.predictor.model, self.predictor.collator, reranker=self.predictor.reranker)
        candidates = [
            Candidate(a.answer, a.confidence or 0) for a in predict_rows(network, self.caches, self.rows)
        ]
        read_features, state = (
            create_feature_reader(network.model.image_encoders, self.caches),
            self.answerer.state,
        )
        folds = self.rows["image"].rank("dense") % FOLD_COUNT
        for fold in folds.unique():
            fitting_candidates = [candidates[index] for index in (folds != fold).arg_true()]
            gate = fit_gate(self.answerer, self.rows.filter(folds != fold), fitting_candidates, read_features)
            self.answerer.state = state.model_copy(update={"gate": gate})
            self.score_rows("Cross-validated gate", self.rows.filter(folds == fold))
        self.answerer.state = state

    def answer_with_triples(self, row: pl.DataFrame, triples: list[Triple]) -> Answer:
        graph = self.answerer.graph
        self.answerer.set_graph(replace(graph, store=TripleStore.from_triples(triples), is_replacement=True))
        (answer,) = predict_rows(self.predictor, self.caches, row)
        self.answerer.set_graph(graph)
        return answer

    def score_edits(self, answers: list[Answer], edit_count: int) -> None:
        """Edit and then delete the triple of answers that equal its tail."""
        indices = [
            index
            for index, answer in enumerate(answers)
            if answer.facts and normalize_name(answer.answer) == normalize_name(answer.facts[0].tail)
        ]
        for index in self.rng.sample(indices, min(edit_count, len(indices))):
            fact, row = answers[index].facts[0], self.rows[index]
            other_triples = [triple for triple in self.triples if triple != fact]
            answer = self.answer_with_triples(row, [*other_triples, fact._replace(tail="another value")])
            self.scores["New tail after an edit"].append(answer.answer == "another value")
            self.scores["Abstention after a deletion"].append(
                self.answer_with_triples(row, other_triples).abstained
            )

    def print_scores(self) -> None:
        for name, values in self.scores.items():
            print(f"  {name}: {sum(values)} of {len(values)} ({100 * fmean(values or [0]):.1f}%)")


def main(
    model_dirs: Annotated[list[Path], typer.Argument(help="Directories in artifacts/models/.")],
    edit_count: Annotated[int, typer.Option("--edits", help="The number of triples to edit.")] = 20,
) -> None:
    split = read_params().score_on
    for directory in model_dirs:
        print(directory.name)
        dataset = directory.name.split("-", 1)[1].rsplit("-", 1)[0]
        cache = ImageCache(ARTIFACTS.get_image_cache("questions", dataset))
        benchmark = CitationBenchmark(
            Predictor.from_pretrained(directory), read_split_rows(dataset, split), cache
        )
        benchmark.score_named_questions(read_json(Path(__file__).with_name(f"templates_{split}.json")))
        benchmark.score_edits(benchmark.score_rows("The dataset's questions", benchmark.rows), edit_count)
        if split == "validation":
            benchmark.cross_validate_gate()
        benchmark.print_scores()


if __name__ == "__main__":
    typer.run(main)

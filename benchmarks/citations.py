"""Measure a model's answers to questions about its triples, and the effect of editing a cited triple.

Run `python -m benchmarks.citations MODEL_DIR` in a project with SLAKE. It uses the question templates and
questions of the split that `score_on` selects. The templates are model-generated and held out from training.
"""

import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from pipeline.data.answers import normalize_answer
from pipeline.data.batching.collators import load_question_samples
from pipeline.data.images.image_cache import ImageCache
from pipeline.data.triples import Triple
from pipeline.json_io import read_json
from pipeline.paths import ARTIFACTS
from pipeline.postprocessing.predictor import Answer, Predictor, predict_rows

from .project import read_params, read_split_rows

TRIPLES_PER_TEMPLATE = 10
STEM_LENGTH = 4


class CitationBenchmark:
    def __init__(self, model_directory: Path, split: str) -> None:
        dataset = model_directory.name.split("-", 1)[1].rsplit("-", 1)[0]
        self.predictor, self.rows = (
            Predictor.from_pretrained(model_directory),
            read_split_rows(dataset, split),
        )
        if not self.predictor.graph_answerer:
            raise SystemExit(f"{model_directory} was trained without graph_answers.")
        self.answerer, self.rng = self.predictor.graph_answerer, random.Random(0)
        self.triples = self.answerer.knowledge.index.triples
        self.caches = {"vision": ImageCache(ARTIFACTS.get_image_cache("questions", dataset))}
        self.templates = read_json(Path(__file__).with_name(f"templates_{split}.json"))

    def ask_question(self, image: str, question: str) -> Answer:
        return self.predictor.predict(load_question_samples(self.caches, [image], [question]))[0]

    def score_named_questions(self) -> tuple[dict[str, list[bool]], list[tuple[str, str, Answer]]]:
        """Score each template on random triples and images. Return the scores and answers with citations."""
        scores, cited_answers = defaultdict(list), []
        for relation, templates in self.templates.items():
            triples = [triple for triple in self.triples if triple.relation == relation]
            for template in templates:
                names_relation = any(
                    word[:STEM_LENGTH] in template.lower() for word in relation.split() if len(word) > 2
                )
                for triple in self.rng.sample(triples, TRIPLES_PER_TEMPLATE):
                    image, question = (
                        self.rng.choice(self.rows["image"]),
                        template.format(head=triple.head.lower()),
                    )
                    answer = self.ask_question(image, question)
                    is_correct = triple in answer.facts and normalize_answer(triple.tail) in normalize_answer(
                        answer.answer
                    )
                    scores["Named head, any template"].append(is_correct)
                    scores[
                        f"Named head, template {'with' if names_relation else 'without'} the relation's word"
                    ].append(is_correct)
                    cited_answers += [(image, question, answer)] * bool(answer.facts)
        return scores, cited_answers

    def follows_edit(self, image: str, question: str, fact: Triple) -> bool:
        """Replace `fact.tail` with another tail of the same relation. Return whether the answer equals it."""
        tails = {triple.tail for triple in self.triples if triple.relation == fact.relation} - {fact.tail}
        edited_fact = fact._replace(tail=self.rng.choice(sorted(tails) or ["another value"]))
        self.answerer.set_triples([edited_fact if triple == fact else triple for triple in self.triples])
        answer = self.ask_question(image, question)
        self.answerer.set_triples()
        return edited_fact in answer.facts and normalize_answer(answer.answer) == normalize_answer(
            edited_fact.tail
        )

    def compute_scores(self, edit_count: int) -> dict[str, list[bool]]:
        scores, named_answers = self.score_named_questions()
        answers = predict_rows(self.predictor, self.caches, self.rows)
        dataset_answers = list(zip(self.rows["image"], self.rows["question"], answers, strict=True))
        for name, entries in (("named head", named_answers), ("the dataset's questions", dataset_answers)):
            tail_answers = [
                (image, question, answer.facts[0])
                for image, question, answer in entries
                if answer.facts and normalize_answer(answer.answer) == normalize_answer(answer.facts[0].tail)
            ]
            sample = self.rng.sample(tail_answers, min(edit_count, len(tail_answers)))
            scores[f"New tail after an edit, {name}"] = [self.follows_edit(*entry) for entry in sample]
        return scores


def main(
    model_dirs: Annotated[list[Path], typer.Argument(help="Directories in artifacts/models/.")],
    edit_count: Annotated[int, typer.Option("--edits", help="Of each kind of question.")] = 60,
) -> None:
    for directory in model_dirs:
        print(directory.name)
        for name, values in (
            CitationBenchmark(directory, read_params().score_on).compute_scores(edit_count).items()
        ):
            print(f"  {name}: {sum(values)} of {len(values)} ({100 * fmean(values or [0]):.1f}%)")


if __name__ == "__main__":
    typer.run(main)

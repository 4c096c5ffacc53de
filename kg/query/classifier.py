"""Classify a masked question's relation and direction, by ridge regression on the catalog's examples."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from ..triples.cache import get_cache_directory
from .encoder import EmbedFunction
from .language import MASK, SECOND_MASK, is_in_class, load_language, stem_word
from .relations import Relation

type Words = tuple[str, ...]

REGULARIZATION = 0.3
EMBEDDING_WEIGHT = 1.5  # the norm of a sentence embedding, relative to that of the n-gram features
INVERSE_TEMPERATURE = 12.0
MAX_CACHED_QUESTIONS = 50_000
MAX_CACHED_MODELS = 32
PROBE_SENTENCE = "what is the treatment of the disease?"  # its embedding identifies an encoder


class LinearModel(NamedTuple):
    """Ridge regression on sets of n-grams, weighted by inverse document frequency, and on embeddings."""

    feature_rows: dict[str, int]
    idf: np.ndarray  # (features,)
    weights: np.ndarray  # (features + embedding size, outputs)

    def compute_scores(self, features: Iterable[str], embedding: np.ndarray) -> np.ndarray:
        rows = sorted({self.feature_rows[feature] for feature in features if feature in self.feature_rows})
        values = self.idf[rows] / (np.linalg.norm(self.idf[rows]) or 1)
        return values @ self.weights[rows] + embedding @ self.weights[len(self.idf) :]


def fit_linear_model(
    features: Sequence[set[str]], embeddings: np.ndarray, targets: np.ndarray
) -> LinearModel:
    """Solve the dual problem, since there are fewer examples than features."""
    counts = Counter(chain.from_iterable(map(sorted, features)))
    feature_rows = {feature: row for row, feature in enumerate(counts)}
    idf = np.log(1 + len(features) / np.array(list(counts.values()), np.float32))
    inputs = np.zeros((len(features), len(counts) + embeddings.shape[1]), np.float32)
    inputs[:, len(counts) :] = embeddings
    for example_inputs, example_features in zip(inputs, features, strict=True):
        rows = [feature_rows[feature] for feature in example_features]
        example_inputs[rows] = idf[rows] / np.linalg.norm(idf[rows])
    kernel = inputs @ inputs.T + REGULARIZATION * np.eye(len(inputs), dtype=np.float32)
    return LinearModel(feature_rows, idf, inputs.T @ np.linalg.solve(kernel, targets.astype(np.float32)))


def list_ngrams(words: Sequence[str], sizes: Iterable[int]) -> set[str]:
    padded = ["^", *words, "$"]
    return {" ".join(padded[i : i + size]) for size in sizes for i in range(len(padded) - size + 1)}


def list_trigrams(name: str) -> set[str]:
    return list_ngrams(name.lower(), (3,))


def extract_relation_features(words: Words) -> set[str]:
    stems = [stem_word(word) for word in words if not is_in_class(word, "article")]
    content_stems = [stem_word(word) for word in words if not is_in_class(word, "function", "filler")]
    return list_ngrams(stems, (1, 2)) | {f"content {ngram}" for ngram in list_ngrams(content_stems, (1, 2))}


def extract_direction_features(words: Words) -> set[str]:
    """Return features of the word order around the first entity. They keep the passive voice."""
    words = tuple(word for word in words if not is_in_class(word, "filler", "article"))
    stems = [
        stem_word(word) + "+ed" * word.endswith("ed") for word in words if not is_in_class(word, "generic")
    ]
    index = stems.index(MASK) if MASK in stems else len(stems)
    sides = {f"{stem} {'before' if position < index else 'after'}" for position, stem in enumerate(stems)}
    near_mask = {ngram for ngram in list_ngrams(stems, (2, 3, 4)) if MASK in ngram or SECOND_MASK in ngram}
    return sides | list_ngrams(words, (2, 3)) | {f"stems {ngram}" for ngram in near_mask}


class QuestionClassifier:
    """Scores the relations of a catalog. Without an `embed` function, it uses only n-grams."""

    def __init__(self, relations: Mapping[str, Relation], embed: EmbedFunction | None) -> None:
        self.relations, self._embed = relations, embed
        self._direction_models: dict[str, LinearModel] = {}
        self._scores: dict[Words, np.ndarray] = {}

    def score_relations(self, words: Words) -> dict[str, float]:
        """Return the logit of each relation."""
        scores = self._scores.get(words)
        if scores is None:
            embedding = self._embed_questions([words])[0]
            scores = self._relation_model.compute_scores(extract_relation_features(words), embedding)
            if len(self._scores) < MAX_CACHED_QUESTIONS:
                self._scores[words] = scores
        return dict(zip(self.relations, (INVERSE_TEMPERATURE * scores).tolist(), strict=True))

    def score_direction(self, relation: Relation, words: Words) -> float:
        """Return about 1 if the first entity is the head of `relation`, and about -1 if it is the tail."""
        if relation.name not in self._direction_models:
            examples = relation.all_examples
            self._direction_models[relation.name] = fit_linear_model(
                [extract_direction_features(example.words) for example in examples],
                np.zeros((len(examples), 0)),
                np.array([[1 if example.is_forward else -1] for example in examples]),
            )
        model = self._direction_models[relation.name]
        return model.compute_scores(extract_direction_features(words), np.zeros(0)).item()

    def score_types(self, names: Sequence[str]) -> list[dict[str, float]]:
        """Return a score from about 0 to 1 for each entity type, such as "drug", for each of `names`."""
        types, embeddings = (
            load_language()["type_examples"],
            self._embed_questions([(name,) for name in names]),
        )
        return [
            dict(
                zip(
                    types,
                    self._type_model.compute_scores(list_trigrams(name), embedding).tolist(),
                    strict=True,
                )
            )
            for name, embedding in zip(names, embeddings, strict=True)
        ]

    @cached_property
    def _type_model(self) -> LinearModel:
        examples = load_language()["type_examples"]
        names, labels = zip(
            *((name, i) for i, names in enumerate(examples.values()) for name in names), strict=True
        )
        embeddings = self._embed_questions([(name,) for name in names])
        return fit_linear_model(list(map(list_trigrams, names)), embeddings, np.eye(len(examples))[[*labels]])

    def _embed_questions(self, questions: Sequence[Words]) -> np.ndarray:
        if self._embed is None:
            return np.zeros((len(questions), 0), np.float32)
        embeddings = np.asarray(self._embed([" ".join(words) + "?" for words in questions]), np.float32)
        return EMBEDDING_WEIGHT * embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-9)

    @cached_property
    def _relation_model(self) -> LinearModel:
        rows = [
            (example.words, index)
            for index, r in enumerate(self.relations.values())
            for example in r.examples
        ]
        rows.sort(key=lambda row: len(row[0]))  # minimizes the padding of the encoder's batches
        questions, labels = zip(*rows, strict=True)
        features = list(map(extract_relation_features, questions))
        probe = self._embed_questions([tuple(PROBE_SENTENCE.split())]).round(3).tolist()
        content = [rows, list(map(sorted, features)), probe, REGULARIZATION]
        key = hashlib.sha256(json.dumps(content).encode()).hexdigest()
        path = get_cache_directory().with_name("question_classifiers") / f"{key}.npz"
        with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as arrays:
            feature_rows = {feature: row for row, feature in enumerate(arrays["features"].tolist())}
            return LinearModel(feature_rows, arrays["idf"], arrays["weights"])
        targets = np.eye(len(self.relations))[[*labels]]
        model = fit_linear_model(features, self._embed_questions(questions), targets)
        with suppress(OSError):  # a read-only cache only costs time
            save_model(model, path)
        return model


def save_model(model: LinearModel, path: Path) -> None:
    """Write `model` atomically, and delete the oldest models in its directory beyond `MAX_CACHED_MODELS`."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent, delete=False) as file:
        np.savez(file, features=list(model.feature_rows), idf=model.idf, weights=model.weights)
    Path(file.name).replace(path)
    for old_file in sorted(path.parent.iterdir(), key=os.path.getmtime)[:-MAX_CACHED_MODELS]:
        old_file.unlink()

"""Predict a question's type from its n-grams, so that inference requires no type annotation."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from .hashed_features import HashedFeatures

BUCKET_COUNT = 1 << 14
L2_PENALTY = 0.02  # on the squared softmax weights, relative to the summed cross-entropy


class TypeClassifier(nn.Module):
    """Logistic regression on hashed unigrams and bigrams. It is fitted once, and has no gradient."""

    weight: Tensor

    def __init__(self, labels: Sequence[str]) -> None:
        super().__init__()
        self.labels = list(labels)
        self.register_buffer("weight", torch.zeros(BUCKET_COUNT, len(labels)))

    def fit(self, questions: Sequence[str], labels: Sequence[str | None]) -> None:
        """Fit on the questions whose label is not None."""
        from scipy.sparse import csr_array  # inference needs neither import
        from sklearn.linear_model import LogisticRegression

        pairs = [
            (text, self.labels.index(label)) for text, label in zip(questions, labels, strict=True) if label
        ]
        classes = sorted({target for _, target in pairs})
        self.weight.zero_()
        if len(classes) < 2:
            self.weight[:, classes] = 1
            return
        features = extract_features([question for question, _ in pairs])
        csr = np.ones(len(features.indices)), features.indices.int().numpy(), features.offsets.int().numpy()
        # With two classes, scikit-learn fits one vector w, which equals the softmax weights −w/2 and w/2.
        is_binary = len(classes) == 2
        regression = LogisticRegression(
            alpha=(1 if is_binary else 2) * L2_PENALTY, fit_intercept=False, max_iter=1000
        )
        regression.fit(csr_array(csr, shape=(len(pairs), BUCKET_COUNT)), [target for _, target in pairs])
        weight = torch.from_numpy(regression.coef_.T).float()
        self.weight[:, classes] = torch.cat([-weight, weight], dim=1) / 2 if is_binary else weight

    def forward(self, features: HashedFeatures) -> Tensor:
        """Return the logits (questions, labels)."""
        return features @ self.weight

    def predict_labels(self, questions: Sequence[str]) -> list[str | None]:
        if not self.labels:
            return [None] * len(questions)
        return [self.labels[index] for index in self(extract_features(questions)).argmax(1).tolist()]


def extract_features(questions: Sequence[str]) -> HashedFeatures:
    # The start symbol "^" acts as the bias term, and its bigram marks the first word.
    documents = (["^", *re.findall(r"\w+", question.casefold())] for question in questions)
    return HashedFeatures(([*words, *map(" ".join, pairwise(words))] for words in documents), BUCKET_COUNT)

import pytest
import torch

from pipeline.data.batching.batches import TrainingExamples
from pipeline.postprocessing.config import RerankerState
from pipeline.postprocessing.kernel_ridge import AnswerTypePrior, KernelRidgeScorer


def create_examples(answers):
    row_count = len(answers)
    return TrainingExamples(["Which?"] * row_count, list(answers), ["open"] * row_count, [None] * row_count)


def compute_gaussian_kernel(vectors, training_count):
    z = (vectors - vectors[:training_count].mean(0)) / vectors[:training_count].std(0)
    z = z / z.norm(dim=1, keepdim=True)
    return (-torch.cdist(z, z).square() / 2).exp()


def test_scores_match_closed_form_solution():
    torch.manual_seed(0)
    questions, images = torch.randn(8, 2, 5), torch.randn(4, 6)
    image_indices = torch.tensor([0, 0, 1, 1, 2, 2, 3, 0])
    state = RerankerState(question_shape=(6, 5), image_shape=(3, 6), answers=["a", "b"])
    scorer = KernelRidgeScorer(state, score_weight=3)
    scorer.fit(create_examples("abbaab"), questions[:6], images[:3], image_indices[:6])

    image_kernel = compute_gaussian_kernel(images, 3)[image_indices][:, image_indices]
    kernel = compute_gaussian_kernel(questions[:, 0], 6) * image_kernel
    kernel += state.constants.same_image_weight * (image_indices[:, None] == image_indices)
    texts, targets = ["Is it?", "Which?"], torch.tensor([1.0, 0, 0, 1, 1, 0])
    predictions = kernel[6:, :6] @ (kernel[:6, :6] + state.constants.ridge * torch.eye(6)).inverse() @ targets
    priors = scorer.compute_question_prior(questions[6:]) * scorer.type_prior(texts)
    expected = 3 * predictions + priors[:, 0].log()
    actual = [scores["a"] for scores in scorer(texts, questions[6:], images, image_indices[6:])]
    assert actual == pytest.approx(expected.tolist(), abs=1e-3)


def test_question_prior_penalizes_other_prefix_but_not_rare_answer():
    torch.manual_seed(0)
    topics, (is_prefix, which_prefix) = torch.randn(11, 32), torch.randn(2, 32)
    topics[10] = topics[0]  # the query "Which side is the mass on?" has the topic of "Is there a mass?"
    questions = torch.stack([topics, torch.stack([is_prefix] * 5 + [which_prefix] * 6)], dim=1)
    state = RerankerState(question_shape=(10, 32), image_shape=(1, 2), answers=["yes", "left", "right"])
    scorer, examples = KernelRidgeScorer(state, 1), create_examples(["yes"] * 5 + ["left"] * 4 + ["right"])
    scorer.fit(examples, questions[:10], torch.ones(1, 2), torch.zeros(10).long())
    yes_prior, left_prior, right_prior = scorer.compute_question_prior(questions[10:])[0]
    assert yes_prior < 0.01 and left_prior > right_prior > 0.5


def test_type_prior_matches_type_fractions_of_each_answer():
    rows = [
        ("Is there a mass?", "closed", 0),
        ("Is there a cyst?", "closed", 0),
        ("Where is the cyst?", "open", 1),
        ("Where is the mass?", "open", 2),
        ("Is it left?", "closed", 2),
    ]
    questions, answer_types, answer_indices = zip(*rows, strict=True)
    prior = AnswerTypePrior(3)
    prior.fit(questions, answer_types, torch.tensor(answer_indices))
    actual = prior(["Where is the aorta?", "Is there a stent?"])
    assert torch.allclose(actual, torch.tensor([[0, 1, 0.5], [1, 0, 0.5]]), atol=0.05)

import pytest
import torch

from pipeline.graph_answers.answerer import UNFAMILIAR_IMAGE_REASON
from pipeline.modules.feature_scaler import pool_features
from pipeline.postprocessing.ood_detector import MIN_IMAGES, OODDetector
from pipeline.postprocessing.predictor import Predictor
from tests.model_factory import create_question_samples

DIMENSION = 48
LATENT_DIMENSION = 6


def sample_vectors(vector_count, seed):
    """Sample noisy points of one fixed low-dimensional subspace."""
    basis = torch.randn(LATENT_DIMENSION, DIMENSION, generator=torch.Generator().manual_seed(0))
    generator = torch.Generator().manual_seed(seed)
    latents = torch.randn(vector_count, LATENT_DIMENSION, generator=generator)
    return 5 + latents @ basis + 0.3 * torch.randn(vector_count, DIMENSION, generator=generator)


def compute_flagged_fraction(detector, vectors):
    features = vectors.unflatten(1, (2, -1))  # a global token and one patch, which pool to `vectors`
    return 1 - detector(features).float().mean().item()


def test_detector_passes_unseen_vectors_and_flags_shifted_ones():
    detector, unseen_vectors = (
        OODDetector.from_vectors(sample_vectors(300, seed=1)),
        sample_vectors(500, seed=2),
    )
    assert compute_flagged_fraction(detector, unseen_vectors) <= 0.03
    # The shift is smaller than a channel's standard deviation, but is outside the subspace.
    assert compute_flagged_fraction(detector, unseen_vectors + 1) >= 0.9


@pytest.mark.parametrize("image_count", [MIN_IMAGES, 55, 200, 2000])
def test_detector_stores_far_fewer_vectors_than_images(image_count):
    state_dict = OODDetector.from_vectors(sample_vectors(image_count, seed=1)).state_dict()
    assert sum(tensor.numel() for tensor in state_dict.values()) / DIMENSION < image_count / 10 + 3


def test_too_few_images_give_no_detector():
    assert OODDetector.from_vectors(sample_vectors(MIN_IMAGES - 1, seed=1)) is None


def test_saved_predictor_flags_the_same_images(model_factory, tmp_path):
    model, samples = model_factory.create_model("baseline"), create_question_samples()
    with torch.no_grad():
        first_vector = pool_features(model.vision(samples.images["vision"]))[0]
    noise = torch.randn(100, len(first_vector), generator=torch.Generator().manual_seed(0))
    detector = OODDetector.from_vectors(first_vector + 0.002 * noise)
    Predictor(model, model.create_collator(), ood_detector=detector).save_pretrained(tmp_path)

    predictor = Predictor.from_pretrained(tmp_path)
    torch.testing.assert_close(predictor.ood_detector.state_dict(), detector.state_dict(), rtol=0, atol=0)
    answers = predictor.predict(samples, runner_up_count=2)
    assert [answer.in_distribution for answer in answers] == [True, False, False, False]
    assert answers[0].runners_up and "%" in str(answers[0])
    assert "%" not in str(answers[1])
    expected = {"answer": answers[1].answer, "confidence": None, "runners_up": [], "in_distribution": False}
    assert answers[1].to_dict() == expected | {
        "facts": [],
        "total": 0,
        "abstained": False,
        "query": None,
        "reason": UNFAMILIAR_IMAGE_REASON,
    }

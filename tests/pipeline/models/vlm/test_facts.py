from collections import Counter
from dataclasses import replace
from random import Random

import pytest
import torch

from pipeline.data.facts import Fact, prepend_facts
from pipeline.models.prediction import encode_sample_images, rank_choices
from pipeline.models.vlm.collator import VLMCollator, perturb_facts
from tests.model_factory import create_question_samples
from tests.pipeline.models.helpers import compute_log_probs

FACTS = [Fact("Cyst", "treatment", "drainage"), Fact("Cyst", "location", "liver")]
POOL = [Fact(f"head {index}", "cause", f"tail {index}") for index in range(20)]


@pytest.fixture(scope="module")
def model(model_factory):
    return model_factory.create_model("vlm", facts=True)


def decode_text(model, samples, **settings):
    collator = VLMCollator(model.config.model_copy(update={"fact_pool": POOL} | settings), model.template)
    return model.template.tokenizer.decode(collator(samples).sequences.input_ids[0], skip_special_tokens=True)


def test_each_fact_is_one_line_of_limited_length():
    prompt = prepend_facts([FACTS[0], Fact("A\nB", "note", "word " * 1000)], "Why?")
    first_line, second_line, question = prompt.split("\n")
    assert (first_line, question) == ("Fact: Cyst | treatment | drainage", "Why?")
    assert second_line.startswith("Fact: A B | note | word") and len(second_line) < 250


def test_inference_offers_facts_unchanged(model):
    samples = replace(create_question_samples([1]), facts=[FACTS])
    assert prepend_facts(FACTS, "Cyst?") in decode_text(model, samples)


def test_shuffled_control_offers_as_many_other_facts(model):
    samples = replace(create_question_samples([1]), facts=[FACTS])
    text = decode_text(model, samples, facts="shuffled")
    assert text.count("| cause |") == 2 and "Cyst |" not in text
    assert text == decode_text(model, samples, facts="shuffled")


@pytest.mark.parametrize(("answer", "field"), [("Drainage", "tail"), ("cyst", "head")])
def test_counterfactual_target_is_in_its_facts(answer, field):
    kinds = Counter()
    for seed in range(400):
        facts, target = perturb_facts(FACTS, answer, POOL, Random(seed))
        if target != answer:
            assert getattr(facts[0], field) == target and answer.lower() not in str(facts).lower()
        kinds["counterfactual" if target != answer else "true" if facts == FACTS else len(facts)] += 1
    assert kinds.keys() == {"counterfactual", "true", 0, 2}
    assert kinds["counterfactual"] == pytest.approx(200, abs=30)


def test_answer_that_no_fact_gives_is_never_replaced():
    assert {perturb_facts(FACTS, "Yes", POOL, Random(seed))[1] for seed in range(100)} == {"Yes"}


@torch.no_grad()
def test_choices_are_ranked_with_their_question_s_facts(model):
    samples = replace(create_question_samples([0, 1]), facts=[[], FACTS], choices=[[], ["Yes", "No"]])
    candidates = dict(rank_choices(model, model.create_collator(), encode_sample_images(model, samples), 1))
    pairs = replace(create_question_samples([1, 1]), answers=["Yes", "No"], facts=[FACTS] * 2)
    assert candidates["Yes"] == pytest.approx(float(compute_log_probs(model, pairs).softmax(0)[0]), rel=1e-3)

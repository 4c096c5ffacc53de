"""Compare MMCAP with reference implementations of its equations, and test its optional components."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from pipeline.data.batching.batches import TrainingExamples
from pipeline.data.batching.collators import MAX_QUESTION_TOKENS
from pipeline.data.batching.packing import tokenize_texts
from pipeline.errors import InputError
from pipeline.models.mmcap.collator import tokenize_answers
from pipeline.models.mmcap.model import MMCAP
from tests.model_factory import EXAMPLES, create_question_samples
from tests.pipeline.models.helpers import (
    compute_log_probs,
    perturb_parameters,
    predict_answers,
    remove_answers,
)
from tests.pipeline.modules.reference_lm import (
    compute_target_log_prob,
    compute_token_log_probs,
    decode_greedily,
)


@pytest.fixture
def film_model(model_factory):
    model = model_factory.create_model("mmcap", gate=True, answer_vocabulary=True, label_smoothing=0.1)
    perturb_parameters(model.language_model)
    return model


def compute_unpacked_inputs(model, samples):
    """Return the vision prefix, the prompt's token ids and any FiLM parameters of each question."""
    collator = model.create_collator()
    prefixes, film_parameters = model.compute_conditioning(collator(samples))
    prefixes = prefixes.split(model.config.stage_one.adapter.tokens)
    prompts = tokenize_texts(collator.tokenizer, collator.format_prompts(samples.questions))
    return [
        (prefixes[image_index], prompts[index], None if film_parameters is None else film_parameters[index])
        for index, image_index in enumerate(samples.image_indices)
    ]


def test_equation_8_scores_only_answer_tokens(model_factory):
    model, samples = model_factory.create_model("mmcap"), create_question_samples()
    language_model, log_probs = model.language_model, []
    for (prefix, prompt, _), answer in zip(
        compute_unpacked_inputs(model, samples), samples.answers, strict=True
    ):
        target = [
            *tokenize_texts(language_model.tokenizer, [f" {answer}"])[0],
            language_model.tokenizer.eos_token_id,
        ][:6]
        log_probs.append(compute_target_log_prob(language_model, prefix, prompt, target))
    expected, actual = -torch.stack(log_probs).mean(), model(model.create_collator()(samples))["loss"]
    assert_close(actual, expected)
    parameters = [p for p in model.parameters() if p.requires_grad]
    assert_close(
        *(torch.autograd.grad(loss, parameters) for loss in (actual, expected)), atol=1e-4, rtol=1e-3
    )


def test_packed_generation_matches_transformers_generate(model_factory):
    model, samples, expected = model_factory.create_model("mmcap"), create_question_samples(), []
    language_model = model.language_model
    perturb_parameters(language_model.network)
    for prefix, prompt, _ in compute_unpacked_inputs(model, samples):
        embeddings = torch.cat(
            [
                language_model.project(prefix),
                language_model.network.get_input_embeddings()(torch.tensor(prompt)),
            ]
        )
        output_ids = language_model.network.generate(
            inputs_embeds=embeddings[None], max_new_tokens=6, do_sample=False
        )
        expected.append(language_model.tokenizer.decode(output_ids[0], skip_special_tokens=True).strip())
    assert len(set(expected)) > 1
    assert [answer.answer for answer in predict_answers(model, samples)] == expected


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, "Closed-ended question about Abnormality: Cyst? The answer is:"),
        ({"type_prompt": False}, "Cyst? The answer is:"),
        ({"short_prompt": True}, "closed Abnormality Cyst?:"),
    ],
)
def test_prompt_matches_table_4_with_predicted_types(model_factory, overrides, expected):
    collator = model_factory.create_model("mmcap", **overrides).create_collator()
    batch = collator(remove_answers(create_question_samples([1])))
    assert collator.tokenizer.decode(batch.sequences.input_ids[batch.sequences.text_indices == 0]) == expected


def test_packed_loss_applies_film_per_question(film_model):
    language_model, samples, losses = film_model.language_model, create_question_samples(), []
    vocabulary = torch.tensor(film_model.config.vocabulary)
    targets = tokenize_answers(language_model.tokenizer, samples.answers, 6)
    for (prefix, prompt, film_parameters), target in zip(
        compute_unpacked_inputs(film_model, samples), targets, strict=True
    ):
        log_probs = compute_token_log_probs(
            language_model, prefix, prompt + target[:-1], vocabulary, film_parameters
        )[-len(target) :]
        smoothed_log_probs = 0.9 * log_probs[range(len(target)), target] + 0.1 * log_probs[
            :, vocabulary
        ].mean(1)
        losses.append(-smoothed_log_probs.sum())
    actual = film_model(film_model.create_collator()(samples))["loss"]
    assert_close(actual, torch.stack(losses).mean(), atol=1e-4, rtol=1e-4)


def test_packed_generation_applies_film_per_question(film_model):
    samples, vocabulary = create_question_samples(), torch.tensor(film_model.config.vocabulary)
    expected = [
        decode_greedily(film_model.language_model, prefix, prompt, 6, 0, vocabulary, film_parameters)[0]
        for prefix, prompt, film_parameters in compute_unpacked_inputs(film_model, samples)
    ]
    assert len(set(expected)) > 1
    assert [answer.answer for answer in predict_answers(film_model, samples)] == expected


def test_top_k_with_shared_prompt_matches_separate_decoding(model_factory):
    model, samples = model_factory.create_model("mmcap", gate=True), remove_answers(create_question_samples())
    perturb_parameters(model.language_model)
    expected = [
        [
            decode_greedily(model.language_model, prefix, prompt, 6, rank, film_parameters=film_parameters)
            for rank in range(3)
        ]
        for prefix, prompt, film_parameters in compute_unpacked_inputs(model, samples)
    ]
    assert len({text for row in expected for text, _ in row}) > 4
    assert model.predict_top_k(model.create_collator()(samples), 3) == [
        [(text, pytest.approx(probability, rel=1e-2)) for text, probability in row] for row in expected
    ]


def test_answer_vocabulary_restricts_generation(film_model):
    characters = set(" ".join(EXAMPLES.answers))
    answers = predict_answers(film_model, create_question_samples())
    assert all(set(answer.answer) <= characters for answer in answers)


def test_continued_training_extends_answer_vocabulary(film_model, tmp_path):
    film_model.save_pretrained(tmp_path)
    extended_model = MMCAP.from_pretrained_for_training(
        tmp_path, TrainingExamples(["Size?"], ["42"], ["open"], [None])
    )
    original_ids = set(film_model.config.vocabulary)
    (new_ids,) = tokenize_answers(film_model.language_model.tokenizer, ["42"], 6)
    assert set(extended_model.config.vocabulary) == original_ids | set(new_ids) != original_ids


def test_out_of_vocabulary_answers_have_distinct_log_probs(film_model):
    samples = create_question_samples([1])
    first_log_probs, second_log_probs = (
        compute_log_probs(film_model, replace(samples, answers=[text])) for text in ("4", "5")
    )
    assert first_log_probs != second_log_probs


def test_question_length_limit_includes_text_encoder(film_model):
    question = "x" * MAX_QUESTION_TOKENS  # one token per character; the text encoder adds two special tokens
    with pytest.raises(InputError, match=f"has {MAX_QUESTION_TOKENS + 2} tokens"):
        film_model.create_collator().validate_questions([question], ["The question"])


def test_regularization_does_not_affect_inference(model_factory):
    model, samples = model_factory.create_model("mmcap"), create_question_samples()
    regularized_model = model_factory.create_model("mmcap", word_dropout=0.9, label_smoothing=0.5)
    assert predict_answers(regularized_model, samples) == predict_answers(model, samples)
    assert_close(compute_log_probs(regularized_model, samples), compute_log_probs(model, samples))

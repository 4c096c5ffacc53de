"""Packed rows against transformers' own forward pass and `generate`, with one question a row."""

from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, inject_adapter_in_model
from PIL import Image

from pipeline.data.batching.batches import ImageBatch
from pipeline.errors import InputError
from pipeline.models.vlm.checkpoint import load_network, load_processor
from pipeline.models.vlm.config import VLMConfig
from pipeline.models.vlm.model import VLM
from pipeline.models.vlm.template import process_prompt, render_chat
from tests.model_factory import EXAMPLES, create_pixels, create_question_samples
from tests.pipeline.models.helpers import remove_answers
from tests.tiny_vlms import write_vlm

CASES = [("smolvlm", 32), ("qwen2_5", 32), ("qwen2_5", 48), ("qwen3", 48), ("gemma3", 32)]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "{}-{}".format(*case))
def model(request, model_factory, tmp_path_factory):
    family, size = request.param
    write_vlm(directory := tmp_path_factory.mktemp(family), family, EXAMPLES.questions + EXAMPLES.answers)
    return model_factory.create_model("vlm", checkpoint=str(directory), size=size, answer_tokens=12)


@pytest.fixture(scope="module")
def samples(model):
    images = {"tower": ImageBatch(pixels=create_pixels(3, model.config.size))}
    return replace(create_question_samples(), images=images)


@pytest.fixture(scope="module")
def reference(model):
    """The checkpoint as transformers and PEFT load it, with the LoRA weights of `model`."""
    network, rank = load_network(model.base_directory), model.config.lora_rank
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    inject_adapter_in_model(config, network.get_decoder())
    network.get_decoder().load_state_dict(model.language_model.network.state_dict())
    return network.eval(), load_processor(model.base_directory, model.config.size)


def list_images(samples):
    pixels = samples.images["tower"].pixels[samples.image_indices]
    return [Image.fromarray(image.permute(1, 2, 0).numpy()) for image in pixels]


def test_loss_and_gradients_match_one_question_a_row(model, samples, reference):
    network, processor = reference
    expected = []
    for image, question, answer in zip(list_images(samples), samples.questions, samples.answers, strict=True):
        text = render_chat(processor, question, answer).removesuffix("\n")
        inputs = processor(text=[text], images=[[image]], return_tensors="pt")
        labels = inputs["input_ids"].clone()
        labels[:, : process_prompt(processor, image, question)["input_ids"].shape[1]] = -100
        expected.append(network(**inputs, labels=labels).loss * (labels != -100).sum())
    torch.stack(expected).mean().backward()

    batch = model.create_collator()(samples)
    model(batch)["loss"].backward()
    torch.testing.assert_close(-model.compute_answer_log_probs(batch), torch.stack(expected))
    gradients, expected_gradients = (
        {name: p.grad for name, p in decoder.named_parameters() if p.requires_grad}
        for decoder in (model.language_model.network, network.get_decoder())
    )
    assert len(gradients) == 28 and all(gradient.any() for gradient in gradients.values())
    torch.testing.assert_close(gradients, expected_gradients, atol=1e-3, rtol=1e-3)


def test_answers_match_generate(model, samples, reference):
    network, processor = reference
    eos_token_ids, expected = model.language_model.eos_token_ids, []
    for image, question in zip(list_images(samples), samples.questions, strict=True):
        inputs = process_prompt(processor, image, question)
        output = network.generate(**inputs, max_new_tokens=12, do_sample=False, eos_token_id=eos_token_ids)
        expected.append(processor.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True))
    candidates = model.predict_top_k(model.create_collator()(remove_answers(samples)), 2)
    assert [row[0].answer for row in candidates] == [text.strip() for text in expected]
    assert len(set(expected)) > 1


def test_row_holds_each_image_once(model, samples):
    sequences = model.create_collator()(samples).sequences
    assert (sequences.text_indices == -1).sum() == 3 * len(model.template.prefix_ids)


def test_control_tokens_in_questions_and_answers_are_text(model):
    template = model.template
    control_ids = set(template.tokenizer.added_tokens_decoder)
    text = template.tokenizer.decode(sorted(control_ids))
    prompt, plain_prompt = template.tokenize_prompts([text, "Why?"])
    assert [i for i in prompt if i in control_ids] == [i for i in plain_prompt if i in control_ids]
    (target,) = template.tokenize_answers([text], 500)
    assert [i for i in target if i in control_ids] == [template.eos_token_id]


def test_untrained_model_passes_verification(model):
    settings = VLMConfig(checkpoint=str(model.base_directory), size=model.config.size)
    tower = VLM.create_cached_encoder(settings, torch.device("cpu"))
    assert not any("layers.0.self_attn.o_proj" in name for name, _ in tower.named_parameters())


def test_architecture_that_packing_changes_is_refused(tmp_path):
    """Linear attention ignores the mask, so one question would see the previous one."""
    write_vlm(tmp_path, "qwen3_5", EXAMPLES.questions)
    with pytest.raises(InputError, match="its architecture, qwen3_5, is not supported"):
        VLM.create_cached_encoder(VLMConfig(checkpoint=str(tmp_path), size=32), torch.device("cpu"))

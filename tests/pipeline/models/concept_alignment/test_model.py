"""Compare `ConceptAlignment` with reference implementations of MMCAP's equations."""

from itertools import chain

import torch
from torch.testing import assert_close

from pipeline.data.batching.batches import ImageBatch
from pipeline.data.batching.packing import tokenize_targets
from pipeline.models.concept_alignment.model import ConceptAlignment
from tests.model_factory import CAPTIONS, create_caption_inputs, create_small_graph
from tests.pipeline.modules.reference_lm import compute_target_log_prob


def test_equation_3_concatenates_transe_and_summed_text_embeddings():
    graph = create_small_graph()
    features = torch.cat([graph.entities[2], graph.descriptions[2] + graph.types[2]])
    expected = (features - features.mean()) / features.std(correction=0)
    assert_close(graph.compute_node_features()[2], expected, atol=1e-4, rtol=0)


def test_randomize_nodes_preserves_only_edges():
    graph = create_small_graph()
    randomized_graph = graph.randomize_nodes()
    assert torch.equal(randomized_graph.edges, graph.edges)
    assert (randomized_graph.compute_node_features() != graph.compute_node_features()).all()


def test_equations_6_and_7_score_caption_from_each_prefix_separately(model_factory):
    model, (images, captions, concepts) = model_factory.create_stage_one(), create_caption_inputs()
    language_model, sampler, vision_loss, knowledge_loss = (
        model.language_model,
        model.knowledge.create_sampler(),
        0,
        0,
    )
    prompt = [language_model.tokenizer.eos_token_id]
    targets = tokenize_targets(language_model.tokenizer, captions, model.config.caption_tokens)
    for pixels, target, nodes in zip(images.pixels, targets, concepts, strict=True):
        features = model.vision(ImageBatch(pixels=pixels[None]))
        vision_loss -= compute_target_log_prob(language_model, model.adapter(features)[0], prompt, target) / 3
        if nodes:
            queries = model.concept_norm(model.knowledge(sampler(torch.tensor(nodes))))
            prefix = model.adapter._decode_queries(queries[None], features)[0]
            knowledge_loss -= compute_target_log_prob(language_model, prefix, prompt, target) / 3
    expected = {"loss": vision_loss + knowledge_loss, "vision": vision_loss, "knowledge": knowledge_loss}
    assert_close(model(model.create_collator()(images, captions, concepts)), expected)


def test_caption_vocabulary_round_trips(model_factory, tmp_path):
    model = model_factory.create_stage_one(caption_vocabulary=True)
    model.save_pretrained(tmp_path)
    reloaded_model = ConceptAlignment.from_pretrained(tmp_path)
    targets = tokenize_targets(model.language_model.tokenizer, CAPTIONS, model.config.caption_tokens)
    assert reloaded_model.vocabulary.tolist() == sorted(set(chain(*targets)))
    batch = reloaded_model.create_collator()(*create_caption_inputs())
    assert_close(reloaded_model(batch), model(batch))

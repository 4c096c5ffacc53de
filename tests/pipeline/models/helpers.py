"""Model variants, and functions that collate samples and call a model."""

import torch

from pipeline.data.batching.batches import QuestionSamples
from pipeline.postprocessing.predictor import Predictor
from pipeline.registry import list_model_names

KG_CMI_ADDITIONS = {
    "blind_contrast": True,
    "node_residual": True,
    "loss": "cross_entropy",
    "answer_vocabulary": True,
    "lookup": True,
}
KG_CMI_ABLATIONS = {"qq_former": False, "graph": False, "interaction": "none", "alpha": 0, "beta": 0}
MODEL_VARIANTS = {name: (name, {}) for name in list_model_names()} | {
    "mmcap-additions": ("mmcap", {"short_prompt": True, "answer_vocabulary": True, "gate": True}),
    "kg_cmi-published": ("kg_cmi", {"adapter_prefix": False, "resample_text": True}),
    "kg_cmi-additions": ("kg_cmi", KG_CMI_ADDITIONS),
    "kg_cmi-attention": ("kg_cmi", {"interaction": "attention", "gat_layers": 2}),
    "kg_cmi-ablated": ("kg_cmi", KG_CMI_ABLATIONS),
}


def create_variant(model_factory, variant):
    name, overrides = MODEL_VARIANTS[variant]
    return model_factory.create_model(name, **overrides)


def create_predictor(model):
    return Predictor(model, model.create_collator())


def predict_answers(model, samples, runner_up_count=0):
    return create_predictor(model).predict(remove_answers(samples), runner_up_count)


def remove_answers(samples):
    return QuestionSamples(samples.images, samples.image_indices, samples.questions)


def compute_log_probs(model, samples):
    return model.compute_answer_log_probs(model.create_collator()(samples))


@torch.no_grad()
def perturb_parameters(module, std=0.3):
    """Add Gaussian noise. Without it, an untrained language model generates one token repeatedly."""
    saved_names = module.state_dict().keys()
    for name, parameter in module.named_parameters():
        if name in saved_names:
            parameter.add_(std * torch.randn_like(parameter))

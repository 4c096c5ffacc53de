"""CUDA-only branches. The `cuda_device` fixture is a simulated GPU, and a physical one where available."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers.integrations import hub_kernels

from pipeline.devices import select_device
from pipeline.errors import InputError
from pipeline.inference import VQAPipeline
from pipeline.models.vlm.config import VLMConfig
from pipeline.modules.selective_scan.dispatch import get_scan_backend, has_mamba_ssm_kernel, mamba_ssm_scan
from pipeline.modules.selective_scan.recomputed import recomputed_scan
from tests.model_factory import create_caption_inputs, create_pixels, create_question_samples
from tests.pipeline.models.helpers import MODEL_VARIANTS, create_predictor, create_variant
from tests.pipeline.modules.selective_scan.helpers import assert_matches_reference, create_scan_inputs
from tests.pipeline.postprocessing.helpers import create_reranking_predictor
from tests.simulated_cuda import simulate_cuda


def test_simulation_rejects_mixed_devices():
    with simulate_cuda():
        gpu_tensor, cpu_tensor = torch.ones(2, device="cuda:1"), torch.ones(2)
        assert str((2 * gpu_tensor)[:1].device) == "cuda:1"
        assert (gpu_tensor.cpu() + cpu_tensor).tolist() == [2, 2]
        for operand in (cpu_tensor, cpu_tensor.cuda()):
            with pytest.raises(RuntimeError, match="same device"):
                gpu_tensor + operand
        with pytest.raises(RuntimeError, match="same device"):
            cpu_tensor[gpu_tensor.long()]
        with pytest.raises(TypeError, match="numpy"):
            gpu_tensor.numpy()


@pytest.mark.parametrize("name", ["stage_one", "kg_cmi"])
def test_backbones_load_no_hub_kernels(model_factory, monkeypatch, name):
    model = model_factory.create_stage_one() if name == "stage_one" else model_factory.create_model(name)
    monkeypatch.setattr(hub_kernels, "get_device_type", lambda _: "cuda")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
    kernelized_devices = []
    monkeypatch.setattr(
        hub_kernels, "_kernels_kernelize", lambda _, device, **__: kernelized_devices.append(device)
    )
    model.train().eval()
    assert kernelized_devices == []


@pytest.mark.parametrize("variant", ["stage_one", *MODEL_VARIANTS])
def test_loss_matches_cpu_in_fp32_and_bf16(model_factory, cuda_device, variant):
    if variant == "stage_one":
        model, inputs = model_factory.create_stage_one(), create_caption_inputs()
    else:
        model, inputs = create_variant(model_factory, variant), [create_question_samples()]
    expected = model(model.create_collator()(*inputs))["loss"].item()
    batch = model.to(cuda_device).create_collator()(*inputs).to(cuda_device)
    is_float32 = {parameter.dtype for parameter in model.parameters()} == {torch.float32}
    assert is_float32 == (variant != "vlm")
    assert model(batch)["loss"].item() == pytest.approx(expected, rel=1e-3 if is_float32 else 0.05)
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(batch)["loss"]
    loss.backward()
    assert loss.item() == pytest.approx(expected, rel=0.05)
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


@pytest.mark.parametrize("variant", ["baseline", "mmcap-additions", "kg_cmi-additions", "kg_cmi-published"])
@pytest.mark.parametrize("has_reranker", [False, True])
def test_answer_and_explanation_match_cpu(model_factory, cuda_device, tmp_path, variant, has_reranker):
    model = create_variant(model_factory, variant).to(cuda_device)
    predictor = create_reranking_predictor(model) if has_reranker else create_predictor(model)
    predictor.save_pretrained(tmp_path)
    image = create_pixels(1)[0].permute(1, 2, 0).numpy()
    expected, actual = (
        VQAPipeline(tmp_path, device).explain(image, "Is the lung left or right?")
        for device in ("cpu", str(cuda_device))
    )
    assert actual.answer.answer == expected.answer.answer
    assert actual.answer.confidence == pytest.approx(expected.answer.confidence, rel=0.02)
    np.testing.assert_allclose(actual.heat, expected.heat, atol=0.02)


def test_vlm_passes_verification_and_answers_in_bf16(model_factory, cuda_device, tmp_path):
    model = model_factory.create_model("vlm")
    assert (
        model.create_cached_encoder(
            VLMConfig(checkpoint=str(model.base_directory), size=32), cuda_device
        ).device
        == cuda_device
    )
    create_predictor(model).save_pretrained(tmp_path)
    image = create_pixels(1)[0].permute(1, 2, 0).numpy()
    expected, actual = (
        VQAPipeline(tmp_path, device).explain(image, "Which side?", choices=["left", "upper right"])
        for device in ("cpu", str(cuda_device))
    )
    assert actual.answer.answer == expected.answer.answer
    np.testing.assert_allclose(actual.heat, expected.heat, atol=0.2)


def test_select_device_sets_current_device_and_rejects_invalid_index():
    with simulate_cuda():
        assert select_device("cuda:1") == torch.zeros(1, device="cuda").device == torch.device("cuda:1")
        with pytest.raises(InputError, match="cuda:2, but the number of visible CUDA GPUs is 2"):
            select_device("cuda:2")


@pytest.mark.parametrize(
    ("kernel", "expected"), [(None, recomputed_scan), (SimpleNamespace(), mamba_ssm_scan)]
)
def test_scan_backend_depends_on_kernel_import(monkeypatch, kernel, expected):
    for name in ("mamba_ssm", "mamba_ssm.ops.selective_scan_interface"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace())
    monkeypatch.setitem(sys.modules, "selective_scan_cuda", kernel)
    assert get_scan_backend.__wrapped__("cuda") is expected


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("scan", [recomputed_scan, mamba_ssm_scan])
@pytest.mark.parametrize("length", [1, 9, 32])
def test_gpu_scan_matches_reference(scan, length):
    if scan is mamba_ssm_scan and not has_mamba_ssm_kernel():
        pytest.skip("needs mamba-ssm's kernel")
    assert_matches_reference(scan, create_scan_inputs(2, length, 1536, 16, max_step=0.1, device="cuda"))

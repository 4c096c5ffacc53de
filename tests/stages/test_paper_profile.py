"""`dvc repro` with the `paper` profile at tiny sizes."""

import json
import os

import pytest
import torch
import transformers as hf
import yaml
from safetensors.torch import load_file

from pipeline.models.kg_cmi.model import Model
from tests.projects import ENVIRONMENT, ROOT, Project
from tests.tiny_checkpoints import ENCODER_SIZES, save_vision_checkpoint

SIMULATED_MAIN = """
import sys
from contextlib import nullcontext
from stages.orchestration.runner.main import main

if sys.argv[1].startswith(("check", "embed", "pretrain", "finetune", "postprocess", "predict", "gallery")):
    sys.path.append({root!r})
    from tests.simulated_cuda import simulate_cuda

    with simulate_cuda() as mode:
        main()
    print(sys.argv[1], "used", *mode.used_devices, "with pinned batches" * bool(mode.pinned_count))
else:
    main()
"""


def write_tiny_paper_profile(project, checkpoints):
    """Write profiles/paper.yaml as `tiny`, with tiny checkpoints and schedules, and the default linker."""
    torch.manual_seed(0)
    save_vision_checkpoint(
        hf.ResNetModel(hf.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])), project / "resnet"
    )
    save_vision_checkpoint(
        hf.CLIPVisionModel(hf.CLIPVisionConfig(image_size=32, patch_size=16, **ENCODER_SIZES)),
        project / "clip",
    )
    profile = yaml.safe_load((ROOT / "profiles/paper.yaml").read_text())
    profile |= {"link": {}, "embed_graph": {"dimension": 4, "epochs": 2}}
    profile["embed_concepts"] = {"checkpoint": str(checkpoints / "bert"), "batch_size": 8}
    profile["vision"] |= {"checkpoint": "resnet", "size": 16}
    pretrain_config, kg_cmi_config = profile["pretrain"]["model"], profile["kg_cmi"]["model"]
    pretrain_config["adapter"] |= {"width": 16, "layers": 1, "heads": 2}
    pretrain_config["language_model"]["checkpoint"] = str(checkpoints / "gpt2")
    profile["mmcap"]["model"]["answer_tokens"] = 4
    kg_cmi_config |= {"width": 16, "heads": 2, "contrastive_width": 8}
    kg_cmi_config["vision"] |= {"checkpoint": "clip", "size": 48}
    kg_cmi_config["text_encoder"]["checkpoint"] = str(checkpoints / "bert")
    kg_cmi_config["answer_decoder"]["checkpoint"] = str(checkpoints / "t5")
    for section in ("pretrain", "mmcap", "kg_cmi"):
        profile[section]["training"] |= {"steps": 3, "validations": 1}
    profile["mmcap"]["training"]["by_format"]["slake"]["steps"] = 3
    (project / "profiles/tiny.yaml").write_text(yaml.safe_dump(profile))


@pytest.mark.slow
@pytest.mark.parametrize("is_simulated", [True, False])
def test_paper_profile_runs_on_cuda(project, checkpoints, monkeypatch, is_simulated):
    if not (is_simulated or torch.cuda.is_available()):
        pytest.skip("needs a CUDA GPU")
    if not is_simulated:
        monkeypatch.setitem(ENVIRONMENT, "CUDA_VISIBLE_DEVICES", os.environ.get("CUDA_VISIBLE_DEVICES", "0"))
    device = "cuda:1" if is_simulated else "cuda:0"
    write_tiny_paper_profile(project, checkpoints)
    with project.edit_yaml() as params:
        params.update(models=["mmcap", "kg_cmi"], runtime={"device": device, "compile": not is_simulated})
    if is_simulated:
        (project / "stages/__main__.py").write_text(SIMULATED_MAIN.format(root=str(ROOT)))
    log = project.run("dvc", "repro")

    assert log.count(f"trains on {device}") == 3
    assert "DataLoader workers: 0" not in log and log.count("DataLoader workers: ") == 3
    assert log.count("The compiled step matches the eager step") == (0 if is_simulated else 3)
    if is_simulated:
        assert "Selective scan: PyTorch" in log
        assert log.count("used cuda:1 with pinned batches") == 3
        for stage in ("embed_graph", "embed_concepts", "postprocess", "predict", "gallery"):
            assert f"{stage} used cuda:1 \n" in log
    for model in ("mmcap", "kg_cmi"):
        assert len(project.read_jsonl(f"reports/{model}-demo-0/predictions.jsonl")) == 29

    kg_cmi_config = Model.from_pretrained(project / "artifacts/models/kg_cmi-demo-0")
    assert list(kg_cmi_config.image_encoders) == ["own_vision"] and kg_cmi_config.adapter is None
    initial_embedding = load_file(project / "clip/model.safetensors")["embeddings.class_embedding"]
    assert not kg_cmi_config.own_vision.network.embeddings.class_embedding.equal(initial_embedding)
    name = "embedder.embedder.convolution.weight"
    pretrained_weight = load_file(project / "artifacts/stage_one/model.safetensors")[f"vision.network.{name}"]
    assert not pretrained_weight.equal(load_file(project / "resnet/model.safetensors")[name])


@pytest.mark.slow
def test_kg_cmi_without_adapter_needs_no_stage_one(project):
    with project.edit_yaml() as params, project.edit_yaml("profiles/tiny.yaml") as profile:
        params["models"] = ["kg_cmi"]
        params["terminology"]["path"] = params["captions"]["demo"]["path"] = "absent"
        profile["pretrain"]["model"]["language_model"]["checkpoint"] = "absent"
        profile["kg_cmi"]["model"]["adapter_prefix"] = False
        profile["kg_cmi"]["training"]["steps"] = 2
    project.repro()
    for directory in ("graph", "concepts", "captions/encoded/demo", "stage_one"):
        assert [path.name for path in (project / "artifacts" / directory).iterdir()] == ["NOTE.txt"]
    assert len(project.read_jsonl("reports/kg_cmi-demo-0/predictions.jsonl")) == 29
    assert "Captions" not in (project / "artifacts/models/kg_cmi-demo-0/README.md").read_text()


@pytest.mark.slow
def test_tiny_gpu_benchmark_needs_no_dvc_spacy_or_pykeen(tmp_path):
    script = (
        "import sys; sys.modules |= dict.fromkeys(['dvc', 'dvclive', 'spacy', 'pykeen']); "
        "from benchmarks.__main__ import main; main()"
    )
    arguments = "gpu", "--size", "tiny", "--json", tmp_path / "rows.json"
    output = Project(ROOT).run("python", "-c", script, *arguments)
    rows = json.loads((tmp_path / "rows.json").read_text())
    schedules = {row["name"]: row["schedule_steps"] for row in rows}
    assert schedules == {
        "pretrain": 125_000,
        "mmcap": 48_000,
        "kg_cmi": 50 * (615 + 383),
        "vlm": 5 * (308 + 192),
    }
    assert "Pretraining and MMCAP: " in output
    assert all(row["plain_ratio"] > 0 and row["matmul_fraction"] > 0 for row in rows)

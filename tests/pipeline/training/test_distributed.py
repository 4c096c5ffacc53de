"""Training on two processes gives the same result as on one."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
import torch.distributed as dist
from safetensors.torch import load_file

from pipeline.models.kg_cmi.losses import ContrastiveLoss
from pipeline.training.config import FinetuningConfig
from pipeline.training.finetune import QuestionTask
from tests.pipeline.training.helpers import run_on_two_processes
from tests.tiny_checkpoints import create_profile

SPLIT_ROWS = "artifacts/splits/demo/rows.parquet"


def read_curves(project, run_name):
    directory = project / "artifacts/curves" / run_name / "plots/metrics"
    return {
        file.relative_to(directory).as_posix(): np.loadtxt(file, skiprows=1, ndmin=2)
        for file in directory.rglob("*.tsv")
    }


def read_predictions(project, run_name):
    rows = project.read_jsonl(f"artifacts/scores/{run_name}/predictions.jsonl")
    return [(row["id"], row["prediction"]) for row in rows]


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_two_processes_match_one(project, completed_project, strategy):
    if strategy == "fsdp":
        shutil.copyfile(Path(__file__).with_name("fsdp_on_cpu.py"), project / "stages/__main__.py")
    with project.edit_yaml() as params:
        params["runtime"] = {"processes": 2, "device": "cpu"}
    run_names = [f"{model}-demo-0" for model in params["models"]]
    model_directories = {"pretrain": "stage_one"} | {name: f"networks/{name}/final" for name in run_names}
    stages = ["check", "pretrain", "fingerprint_inputs", "finetune"]
    stages += ["fit_graph_answers", "postprocess", "predict", "evaluate"]
    output = project.run("dvc", "repro", "--force", "--single-item", *stages)
    run_count = len(model_directories)
    assert output.count("Process 1 of 2 trains") == output.count("Process 2 of 2 trains") == run_count
    assert output.count("sharded with FSDP") == (2 * run_count if strategy == "fsdp" else 0)

    # The comparison of training curves covers the all-gather only if the contrastive loss is active.
    assert read_curves(project, "kg_cmi-demo-0")["train/contrastive.tsv"][:, 1].min() > 0.1
    for run_name, directory in model_directories.items():
        curves, expected_curves = read_curves(project, run_name), read_curves(completed_project, run_name)
        assert curves.keys() == expected_curves.keys() >= {"train/loss.tsv", "train/gradient_norm.tsv"}
        for name, curve in curves.items():
            np.testing.assert_allclose(curve, expected_curves[name], rtol=2e-3, err_msg=f"{run_name}: {name}")
        weights_path = f"artifacts/{directory}/model.safetensors"
        weights = load_file(project / weights_path)
        # Adam amplifies rounding errors to full steps where the true gradient is zero, as for a key's bias.
        is_different = [
            (weights[name] - expected).abs().flatten() > 1e-3
            for name, expected in load_file(completed_project / weights_path).items()
            if expected.is_floating_point()
        ]
        assert torch.cat(is_different).float().mean() < 0.002, run_name
    for run_name in run_names:
        predictions = read_predictions(project, run_name)
        assert predictions == read_predictions(completed_project, run_name)
        assert len(dict(predictions)) == 29


@pytest.mark.parametrize("split", ["validation", "test"])
def test_fixture_split_shards_unevenly(completed_project, split):
    assert pl.read_parquet(completed_project / SPLIT_ROWS).filter(part=split).height % 2


def test_fixture_has_step_with_open_questions_on_one_rank(completed_project, checkpoints):
    config = FinetuningConfig(**create_profile(checkpoints)["kg_cmi"]["training"])
    rows = pl.read_parquet(completed_project / SPLIT_ROWS).filter(part="train")
    task = QuestionTask(rows, None, {}, None, config, seed=0)
    step_indices = [task.sampler.get_indices(step) for step in range(config.steps)]
    is_open = np.array([task.train_rows["is_open"][indices] for indices in step_indices])
    assert 1 in is_open.reshape(-1, 2, 2).any(2).sum(1)


def compute_contrastive_gradients(micro_batch_count, world_size=1, rank=0):
    """Return this rank's loss and gradients on 8 rows, accumulated over micro-batches as in `Trainer`."""
    torch.manual_seed(0)
    module, queries, sentences = ContrastiveLoss(6, 4), torch.randn(8, 3, 6), torch.randn(8, 6)
    group_ids = torch.stack([torch.arange(8) % 7, torch.arange(8)], 1)  # rows 0 and 7 share an image
    shards = torch.arange(8).view(micro_batch_count, world_size, -1)[:, rank]
    embeddings = [module.compute_embeddings(queries[i], sentences[i], group_ids[i]) for i in shards]
    detached_embeddings = [{name: tensor.detach() for name, tensor in entry.items()} for entry in embeddings]
    losses = [
        module(entry, detached_embeddings[:i] + detached_embeddings[i + 1 :])
        for i, entry in enumerate(embeddings)
    ]
    for loss in losses:
        (loss / micro_batch_count).backward()
    gradients = {name: parameter.grad for name, parameter in module.named_parameters()}
    return gradients | {"loss": torch.stack(losses).mean().detach()}


@pytest.mark.slow
def test_contrastive_gradients_match_with_two_processes_and_accumulation(tmp_path):
    run_on_two_processes("tests.pipeline.training.test_distributed", tmp_path)
    first_gradients, second_gradients = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    mean_gradients = {name: (first_gradients[name] + second_gradients[name]) / 2 for name in first_gradients}
    torch.testing.assert_close(mean_gradients, compute_contrastive_gradients(micro_batch_count=1))


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo")
    result = compute_contrastive_gradients(micro_batch_count=2, world_size=2, rank=dist.get_rank())
    torch.save(result, Path(sys.argv[1], f"{dist.get_rank()}.pt"))
    dist.destroy_process_group()

"""`kgvqa configure --papers` and `kgvqa preflight`."""

import shutil

import pytest
import yaml

from pipeline.data.datasets.synthetic.generate import generate_demo
from pipeline.errors import InputError
from pipeline.project.configure import apply_paper_preset, configure_project
from pipeline.project.create import create_project
from tests.projects import ENVIRONMENT, Project


@pytest.fixture
def new_project(tmp_path):
    create_project(tmp_path / "project")
    generate_demo(tmp_path / "datasets", scale=0.01)
    return Project(tmp_path / "project")


def delete_roco_images(root):
    for directory in list(root.glob("roco/**/images")):
        shutil.rmtree(directory)


def read_files(root):
    paths = (path for path in root.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if not {".kgvqa", "__pycache__"} & set(path.parts)}


@pytest.mark.parametrize("roco_has_images", [True, False])
def test_paper_preset_keeps_user_captions_and_rocov2_when_needed(new_project, tmp_path, roco_has_images):
    (tmp_path / "datasets/rocov2/train_images").mkdir(parents=True)
    (tmp_path / "datasets/rocov2/train_captions.csv").write_text("ID,Caption\nROCOv2_1,A cyst.\n")
    if not roco_has_images:
        delete_roco_images(tmp_path / "datasets")
    with new_project.edit_yaml() as params:
        params["captions"]["ward"] = {"format": "table", "path": "/secure/reports.csv"}
    output = configure_project(
        new_project / "params.yaml", tmp_path / "datasets", "paper", use_paper_preset=True
    )
    captions = yaml.safe_load((new_project / "params.yaml").read_text())["captions"]
    assert set(captions) == ({"ward", "roco"} if roco_has_images else {"ward", "roco", "rocov2"})
    assert ("captions.rocov2 is omitted" in output) == roco_has_images


def test_configure_needs_only_questions_for_kg_cmi_without_adapter(new_project, tmp_path):
    with new_project.edit_yaml() as params:
        params["models"] = ["kg_cmi"]
    with pytest.raises(InputError, match="found no terminology and no captions"):
        configure_project(new_project / "params.yaml", tmp_path / "datasets/slake", "cpu")
    assert "datasets.slake" in configure_project(
        new_project / "params.yaml", tmp_path / "datasets/slake", "paper"
    )


def test_paper_preset_runs_only_kg_cmi_on_ovqa():
    datasets = {name: {"format": name, "split": "official"} for name in ("slake", "ovqa")}
    apply_paper_preset({"seeds": [0], "models": ["mmcap"], "captions": {}, "datasets": datasets}, {})
    assert [entry.get("models") for entry in datasets.values()] == [None, ["kg_cmi"]]


def test_preflight_lists_missing_requirements_and_changes_no_file(new_project, tmp_path, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "HF_HUB_CACHE", str(tmp_path / "empty"))
    delete_roco_images(tmp_path / "datasets")
    new_project.run("kgvqa", "configure", "--data", tmp_path / "datasets", "--papers")
    assert "seeds: [0, 1, 2, 3, 4]" in (new_project / "params.yaml").read_text()
    (new_project / "ward.csv").write_text("image,caption\nscan.png,A cyst.\nabsent.png,A mass.\n")
    (new_project / "scan.png").touch()
    with new_project.edit_yaml() as params, new_project.edit_yaml("profiles/paper.yaml") as profile:
        params["captions"]["ward"] = {"format": "table", "path": "ward.csv"}
        profile["link"]["linker"] = "terminology"  # the prebuilt linker requires a download
    (new_project / "artifacts/splits/removed").mkdir(parents=True)
    (new_project / "artifacts/splits/removed/split.json").write_text("{}")

    files_before = read_files(new_project.root)
    output = new_project.run("kgvqa", "preflight", expect_failure=True)
    assert read_files(new_project.root) == files_before
    for expected in (
        "ok       A UMLS",
        "optional captions.roco: 0 of ",
        "ok       captions.ward: 1 of 2 captions have an image",
        "MISSING  ROCO or ROCOv2 images",
        "kgvqa download rocov2",
        "MISSING  MedICaT",
        "MISSING  The dataset vqa_rad, with the split mevf",
        "roberta-base",
        "gpt-2-pubmed",
        "ok       Data files",
    ):
        assert expected in output
    assert "The NER model en_core_sci_scibert" in output
    assert "mamba-ssm" in output and "MISSING  mamba-ssm" not in output

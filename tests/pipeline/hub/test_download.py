"""Loading a model by its Hub name."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file
from typer.testing import CliRunner

from pipeline import load
from pipeline.cli.main import app
from pipeline.errors import InputError
from pipeline.hub.download import resolve_model
from pipeline.postprocessing.predictor import Predictor
from tests.projects import ROOT
from tests.tiny_vlms import write_vlm

FIXTURES = ROOT / "tests/fixtures/format_2"
IMAGE = FIXTURES / "image.png"
NAME, QUESTION = "owner/model", "Which organ is this?"


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def update_json(file, settings):
    file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | settings))


def test_downloaded_model_cites_triples_through_symlinks(hub, tmp_path):
    Predictor.from_pretrained(FIXTURES / "baseline").save_pretrained(tmp_path / "saved")
    (tmp_path / "saved/modeling.py").touch()
    (tmp_path / "saved/pytorch_model.bin").touch()
    hub.upload_directory(NAME, tmp_path / "saved")
    question = next(iter(json.loads((FIXTURES / "expected.json").read_text())["baseline"]["named_entity"]))
    answer = load(NAME).ask(IMAGE, question)
    assert answer.facts and answer == load(tmp_path / "saved").ask(IMAGE, question)
    directory = resolve_model(NAME)
    assert (directory / "triples.parquet").is_symlink()
    assert not [*directory.glob("*.py"), *directory.glob("*.bin")]


def test_revision_selects_branch_tag_or_commit(hub):
    hub.upload_directory(NAME, FIXTURES / "baseline")
    commit = hub.upload_directory(NAME, FIXTURES / "mmcap", "v1")
    kinds = [load(NAME, revision=revision).model.kind for revision in ("main", "v1", commit)]
    assert kinds == ["baseline", "mmcap", "mmcap"]


def test_cached_model_loads_without_request(hub, monkeypatch):
    hub.upload_directory(NAME, FIXTURES / "stage_one")
    expected = load(NAME, revision="main").caption(IMAGE)
    hub.requests.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load(NAME).caption(IMAGE) == expected
    with pytest.raises(InputError, match="owner/model@v1: not in the Hugging Face cache"):
        load(NAME, revision="v1")
    assert not hub.requests


def test_existing_path_precedes_cached_name(hub):
    hub.upload_directory(NAME, FIXTURES / "baseline")
    snapshot = resolve_model(NAME, "main")
    assert resolve_model(NAME) == snapshot
    assert resolve_model(Path(NAME)) == resolve_model(f"./{NAME}") == Path(NAME)
    Path(NAME).mkdir(parents=True)
    assert resolve_model(NAME) == Path(NAME)
    assert resolve_model(NAME, "main") == snapshot


@pytest.mark.parametrize(
    ("model", "revision", "message"),
    [
        ("models/mine", None, "models/mine: no such directory.* --revision main"),
        ("Modles/mine", None, "no such directory"),
        ("ward/mine", None, "no such directory"),
        ("wadr/mine", None, "no such directory"),
        ("artifacts/models/mine", None, "not a kgvqa model directory"),
        ("mine", None, "not a kgvqa model directory"),
        (Path("models/mine"), None, "not a kgvqa model directory"),
        (Path("models/mine"), "main", "a revision requires a Hub name"),
        ("./models/mine", "main", "a revision requires a Hub name"),
        ("../mine", "main", "a revision requires a Hub name"),
        ("models/mine", "", "the revision is empty"),
    ],
)
def test_mistyped_path_makes_no_request(hub, model, revision, message):
    hub.upload_directory("models/mine", FIXTURES / "baseline")
    Path("ward").mkdir()
    with pytest.raises(InputError, match=message):
        load(model, revision=revision)
    assert not hub.requests


@pytest.mark.parametrize(
    ("name", "revision", "message"),
    [
        ("owner/unknown", "main", "owner/unknown@main: the Hub has no such model"),
        ("owner/vit", "v9", "owner/vit@v9: the repository has no such branch"),
        ("owner/vit", "main", "owner/vit@main: .* not a kgvqa model"),
        ("owner/vit", "empty", "owner/vit@empty: not a kgvqa model"),
    ],
)
def test_unusable_repository_is_reported_before_weights_are_requested(hub, tmp_path, name, revision, message):
    directory = shutil.copytree(FIXTURES / "baseline/backbones/vision", tmp_path / "vit")
    (directory / "model.safetensors").touch()
    hub.upload_directory("owner/vit", directory)
    (directory / "config.json").unlink()
    hub.upload_directory("owner/vit", directory, "empty")
    with pytest.raises(InputError, match=message):
        load(name, revision=revision)
    assert {Path(request).name for request in hub.requests} == {"config.json"}


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("config.json", {"auto_map": {"AutoModel": "modeling.Model"}}),
        ("config.json", {"attn_implementation": "owner/kernel"}),
        ("config.json", {"_attn_implementation_internal": "owner/kernel"}),
        ("config.json", {"architecture": "local-dir:other"}),
        ("config.json", {"model_args": {"checkpoint_path": "other.pt"}}),
        ("tokenizer_config.json", {"fast_tokenizer_files": ["../tokenizer.1.json"]}),
        ("tokenizer_config.json", {"tokenizer_class": "AutoModel"}),
        ("special_tokens_map.json", {"vocab": "other.txt"}),
        ("model.safetensors.index.json", {"weight_map": {"weight": "../other.safetensors"}}),
    ],
)
def test_setting_that_names_code_or_path_is_refused(hub, tmp_path, file, settings):
    directory = shutil.copytree(FIXTURES / "baseline", tmp_path / "saved")
    update_json(directory / "backbones/text_encoder" / file, settings)
    hub.upload_directory(NAME, directory)
    for revision in ("main", None):  # the second call finds the refused files in the cache
        with pytest.raises(InputError, match=f"{file} sets .* can run code or read files"):
            load(NAME, revision=revision)


@pytest.fixture
def base_directory(tmp_path):
    write_vlm(tmp_path / "base", "smolvlm", [QUESTION])
    return tmp_path / "base"


@pytest.fixture
def vlm_directory(base_directory, tmp_path):
    """An untrained `vlm` whose base model is a local directory."""
    from pipeline.models.vlm.checkpoint import identify_checkpoint
    from pipeline.models.vlm.config import VLMModelConfig
    from pipeline.models.vlm.model import VLM
    from pipeline.modules.backbones import BackboneLoader

    config = VLMModelConfig(size=32, answer_tokens=2, **identify_checkpoint(str(base_directory)))
    model = VLM(config, BackboneLoader())
    Predictor(model, model.create_collator()).save_pretrained(tmp_path / "vlm")
    return tmp_path / "vlm"


def test_base_model_must_be_on_hub_or_in_repository(hub, vlm_directory, base_directory):
    expected = load(vlm_directory).ask(IMAGE, QUESTION)
    hub.upload_directory(NAME, vlm_directory)
    with pytest.raises(InputError, match="its base model is not a commit on the Hub"):
        load(NAME, revision="main")

    commit = hub.upload_directory("owner/base", base_directory)
    update_json(vlm_directory / "config.json", {"checkpoint": "owner/base", "revision": commit})
    hub.upload_directory(NAME, vlm_directory)
    assert load(NAME, revision="main").ask(IMAGE, QUESTION) == expected

    update_json(vlm_directory / "config.json", {"checkpoint": "owner/deleted"})
    hub.upload_directory(NAME, vlm_directory)
    with pytest.raises(InputError, match="its base model is unavailable"):
        load(NAME, revision="main")

    base_directory.rename(vlm_directory / "base_model")
    hub.upload_directory(NAME, vlm_directory)
    assert load(NAME, revision="main").ask(IMAGE, QUESTION) == expected


@pytest.mark.parametrize("message", ["has no safetensors weights", "sets 'auto_map'"])
def test_base_model_with_pickle_or_code_is_refused(hub, vlm_directory, base_directory, message):
    if "auto_map" in message:
        update_json(base_directory / "config.json", {"auto_map": {"AutoModel": "modeling.Model"}})
    else:
        torch.save(load_file(base_directory / "model.safetensors"), base_directory / "pytorch_model.bin")
        (base_directory / "model.safetensors").unlink()
    commit = hub.upload_directory("owner/base", base_directory)
    update_json(vlm_directory / "config.json", {"checkpoint": "owner/base", "revision": commit})
    hub.upload_directory(NAME, vlm_directory)
    with pytest.raises(InputError, match=message):
        load(NAME, revision="main")


@pytest.mark.parametrize("command", ["ask", "explain"])
def test_command_gives_same_output_for_name_and_directory(hub, command):
    hub.upload_directory(NAME, FIXTURES / "baseline", "v1")
    expected = run_cli(command, FIXTURES / "baseline", IMAGE, QUESTION)
    assert expected and run_cli(command, NAME, IMAGE, QUESTION, "--revision", "v1") == expected


def test_serve_passes_snapshot_and_display_name(hub, monkeypatch):
    calls = []
    page = SimpleNamespace(
        serve_page=lambda directory, port, name, **options: calls.append((directory, name))
    )
    monkeypatch.setitem(sys.modules, "pipeline.cli.page", page)
    hub.upload_directory(NAME, FIXTURES / "baseline", "v1")
    run_cli("serve", NAME, "--revision", "v1")
    run_cli("serve", FIXTURES / "baseline")
    assert calls == [(resolve_model(NAME, "v1"), "owner/model@v1"), (FIXTURES / "baseline", None)]


def test_command_uses_hf_endpoint(hub):
    command = [
        sys.executable,
        "-c",
        "from pipeline.cli.main import main; main()",
        "ask",
        NAME,
        IMAGE,
        QUESTION,
    ]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 1 and result.stderr.startswith("owner/model: the Hub has no such model")
    assert hub.requests == ["/owner/model/resolve/main/config.json"]

import re
import shutil

import pytest
import yaml

from pipeline.data.datasets.synthetic.generate import generate_demo
from pipeline.errors import InputError
from pipeline.project.configure import configure_project
from tests.projects import ROOT


@pytest.fixture
def data_directory(tmp_path):
    generate_demo(tmp_path / "sets", scale=0.01)
    return tmp_path / "sets"


def test_configure_writes_paths_and_preserves_other_settings(new_project, data_directory):
    params_file = new_project / "params.yaml"
    params_file.write_text("# user comment\n" + params_file.read_text())
    summary = configure_project(params_file, data_directory, "cpu")
    assert all(name in summary for name in ("terminology", "captions.roco", "datasets.slake", "profile cpu"))
    assert "# user comment" in params_file.read_text()
    with new_project.edit_yaml() as params:
        assert params["datasets"] == {
            "slake": {"format": "slake", "path": str(data_directory / "slake"), "split": "official"}
        }
        params["datasets"]["slake"]["split"] = "by_image"
    configure_project(params_file, data_directory, "cpu")
    assert yaml.safe_load(params_file.read_text()) == params


def test_configure_preserves_user_entries_and_reports_replaced_paths(new_project, data_directory):
    shutil.rmtree(data_directory / "umls")
    (data_directory / "a.obo").write_text("[Term]")
    user_entry = {"format": "table", "path": "/secure/relabeled.csv"}
    with new_project.edit_yaml() as params:
        params.update(profile="paper", terminology={"format": "umls", "path": "/secure/umls"})
        params.update(captions={"roco": {"format": "roco", "path": "/old"}}, datasets={"slake": user_entry})
    summary = configure_project(new_project / "params.yaml", data_directory, None)
    new_params = yaml.safe_load((new_project / "params.yaml").read_text())
    assert (new_params["profile"], new_params["terminology"]) == ("paper", params["terminology"])
    assert new_params["datasets"]["slake"] == user_entry
    assert new_params["datasets"]["slake_found"]["format"] == "slake"
    assert "sets/roco, replacing /old" in summary


def test_configure_with_missing_data_does_not_write_params(new_project, data_directory):
    shutil.rmtree(data_directory / "umls")
    with pytest.raises(InputError, match=r"found no terminology.*kgvqa download ontologies"):
        configure_project(new_project / "params.yaml", data_directory, "cpu")
    assert (new_project / "params.yaml").read_text() == (ROOT / "params.yaml").read_text()


def test_configure_without_stage_one_requires_only_questions(new_project, data_directory):
    (new_project / "params.yaml").write_text("{profile: minimal, models: [baseline], seeds: [0]}")
    (new_project / "profiles/minimal.yaml").write_text("vision: {}")
    assert "datasets.slake" in configure_project(new_project / "params.yaml", data_directory / "slake", None)


@pytest.mark.parametrize("use_paper_preset", [False, True])
def test_configure_keeps_every_comment(new_project, data_directory, use_paper_preset):
    (params_file := new_project / "params.yaml").write_text(
        "# c01\nprofile: demo # c02\nmodels:\n  - mmcap # c03\n  # c04\n  - baseline # c05\n"
        "seeds: [0] # c06\n"
        "terminology: # c07\n  format: umls # c08\n  path: data/demo/umls # c09\n"
        "captions: # c10\n  # c11\n  demo: {format: roco, path: data/demo/roco} # c12\n\n# c13\n"
        "datasets:\n  own: {format: table, path: 'a #b.csv', # c14\n    split: by_image}\n"
        "  slake:\n    format: slake # c15\n    path: /old # c16\n"
        "  demo: {format: slake, path: data/demo/slake} # c17\n  # c18\n"
    )
    for _ in range(2):
        configure_project(params_file, data_directory, "cpu", use_paper_preset)
        text = params_file.read_text()
        assert sorted(re.findall(r"# c(\d+)", text)) == [
            f"{comment_number:02}" for comment_number in range(1, 19)
        ]
        assert "# c13\ndatasets:" in text and re.search("format: slake +# c15", text)
    assert yaml.safe_load(text)["datasets"]["own"]["path"] == "a #b.csv"


def test_configure_names_key_with_wrong_type(new_project):
    (new_project / "params.yaml").write_text("models: kg_cmi")
    with pytest.raises(InputError, match="models: must be a list"):
        configure_project(new_project / "params.yaml", new_project.root, None)

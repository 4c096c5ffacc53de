import pytest
import yaml

from tests.projects import Project

PARAMS = {"profile": "p", "models": ["baseline"], "seeds": [0], "captions": {}, "datasets": {}}


@pytest.fixture
def create_pipeline(tmp_path, monkeypatch):
    """Return a function that writes a DVC project of shell stages in the working directory.

    Each keyword is a stage: its command, then the stages that it depends on. It must write `NAME.txt`.
    """

    def write_project(resources=None, **stages):
        definitions = {
            name: {
                "cmd": command,
                "deps": ["input.txt", *(f"{upstream}.txt" for upstream in upstream_names)],
                "outs": [f"{name}.txt"],
                "meta": {"resources": (resources or {}).get(name, "light")},
            }
            for name, (command, *upstream_names) in stages.items()
        }
        (tmp_path / ".dvc").mkdir(exist_ok=True)
        (tmp_path / ".dvc/config").write_text(
            "[core]\nno_scm = true\nanalytics = false\ncheck_update = false\n"
        )
        (tmp_path / "dvc.yaml").write_text(yaml.safe_dump({"stages": definitions}, sort_keys=False))
        (tmp_path / "params.yaml").write_text(yaml.safe_dump(PARAMS))
        (tmp_path / "input.txt").write_text("first")
        return Project(tmp_path)

    monkeypatch.chdir(tmp_path)
    return write_project

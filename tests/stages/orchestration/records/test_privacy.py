"""Private tables are excluded from git, and their artifacts from the DVC remote."""

import re
import shutil

import pytest

from pipeline.errors import InputError
from pipeline.json_io import write_json
from tests.projects import Project, parse_executed_stages

COMMIT_REQUIRED_MESSAGE = "git's copy still allows `dvc push`"


def add_private_table(project):
    (project / "ward").mkdir()
    lines = ["image,question,answer"]
    for index in range(6):
        shutil.copy(
            project / f"data/small/slake/imgs/demo{index}/source.jpg", project / f"ward/patient{index}.jpg"
        )
        lines.append(f"patient{index}.jpg,Is this confidential?,yes")
    (project / "ward/questions.csv").write_text("\n".join(lines))
    table = {"format": "table", "path": "ward/questions.csv", "split": "by_image", "models": ["kg_cmi"]}
    project.override_settings({"datasets.ward": table})


def push_and_list_leaks(project, remote_directory, *options):
    """Push every commit, and return the private table's artifacts that exist in the DVC remote."""
    # Aggregate metrics are always pushed, and a settings-only file can equal the public dataset's.
    public_patterns = (
        "metrics/*",
        "*/*/NOTE.txt",
        "checks/*/*demo*",
        "splits/demo/split.json",
        "knowledge/demo/graph.json",
        "*/scoring/demo.json",
    )
    public_files = (path for pattern in public_patterns for path in (project / "artifacts").glob(pattern))
    public_contents = {b"", *(path.read_bytes() for path in public_files)}
    project.run("dvc", "remote", "add", "--force", "--local", "--default", "store", remote_directory)
    project.run("dvc", "push", "--all-commits", "--run-cache", *options)
    assert "ward/" not in project.run("git", "log", "--all", "--name-only", "--format=")
    pushed_contents = {path.read_bytes() for path in remote_directory.rglob("*") if path.is_file()}
    private_files = [
        path
        for path in (project / "artifacts").rglob("*")
        if path.is_file() and "ward" in str(path.relative_to(project.root))
    ]
    assert pushed_contents
    assert project / "artifacts/questions/rows/ward.parquet" in private_files
    assert project / "artifacts/models/kg_cmi-ward-0/README.md" in private_files
    return [path for path in private_files if path.read_bytes() in pushed_contents - public_contents]


@pytest.mark.slow
def test_lock_file_committed_before_dvc_yaml_leaks_nothing(stubbed_project, tmp_path):
    project = stubbed_project
    project.commit()
    add_private_table(project)
    log = project.run("dvc", "repro", expect_failure=True)
    assert COMMIT_REQUIRED_MESSAGE in log and parse_executed_stages(log) == set()

    project.commit("dvc.lock", "params.yaml")
    project.run("git", "add", "dvc.yaml")
    assert COMMIT_REQUIRED_MESSAGE in project.run("dvc", "repro", expect_failure=True)
    log = project.run("dvc", "repro", "--single-item", "read_questions@ward", expect_failure=True)
    assert "read_questions/ward.json" in log
    assert "ward" not in (project / "dvc.lock").read_text()

    project.commit("dvc.yaml")
    project.repro()
    project.commit("dvc.lock")
    assert push_and_list_leaks(project, tmp_path / "remote") == []


@pytest.mark.slow
def test_lock_file_in_first_commit_leaks_nothing(stubbed_project, tmp_path):
    add_private_table(stubbed_project)
    stubbed_project.repro()
    stubbed_project.commit("dvc.lock", ".dvc")
    stubbed_project.commit()
    assert push_and_list_leaks(stubbed_project, tmp_path / "remote") == []


def test_check_stops_while_index_enables_push(stubbed_project, run_check):
    stubbed_project.run("git", "add", ".")
    add_private_table(stubbed_project)
    with pytest.raises(InputError, match=COMMIT_REQUIRED_MESSAGE):
        run_check()
    stubbed_project.run("git", "add", "dvc.yaml")
    run_check()


def test_push_stays_disabled_after_private_table_is_removed(stubbed_project, run_check):
    add_private_table(stubbed_project)
    run_check()
    with stubbed_project.edit_yaml() as params:
        del params["datasets"]["ward"]
    run_check()
    assert "&data {push: false}" in (stubbed_project / "dvc.yaml").read_text()


def test_unused_private_captions_are_excluded_from_git(stubbed_project, run_check):
    (stubbed_project / "reports.csv").write_text("image,caption\nscan.png,A cyst.")
    (stubbed_project / "scan.png").touch()
    overrides = {"datasets.demo.models": ["kg_cmi"], "kg_cmi.model.adapter_prefix": False}
    run_check(overrides | {"captions.ward": {"format": "table", "path": "reports.csv"}})
    assert stubbed_project.read_json("artifacts/checks/pretrain.json")["settings"] is None
    assert stubbed_project.run("git", "status", "--short", "--", "reports.csv", "scan.png") == ""


def test_private_files_are_excluded_from_git_despite_other_errors(stubbed_project, run_check):
    (stubbed_project / "scans").mkdir()
    files = {"ward.csv": "image,question,answer\n1.jpg,Cyst?,no", "a.txt": "1.jpg", "b.txt": "2.jpg"}
    for name, text in (files | {"scans/1.jpg": "", "scans/unlisted.jpg": ""}).items():
        (stubbed_project / name).write_text(text)
    table = {"format": "table", "path": "ward.csv", "images": "scans", "split": "file"}
    table["lists"] = {"train": "a.txt", "test": "b.txt"}

    def list_untracked_paths():
        return stubbed_project.run("git", "status", "--short", "--", *files, "scans").split()[1::2]

    with pytest.raises(InputError, match="terminology: missing"):
        run_check({"datasets.ward": table, "terminology.path": "missing"})
    assert not {"ward.csv", "scans/"} & set(list_untracked_paths())
    run_check({"terminology.path": "data/small/umls"})
    assert list_untracked_paths() == []
    stubbed_project.run("git", "add", "--force", "scans/1.jpg")
    with pytest.raises(InputError, match=r"scans/1\.jpg: git tracks this file of a private table"):
        run_check()


def test_every_path_setting_of_private_table_is_excluded_from_git(stubbed_project, run_check):
    add_private_table(stubbed_project)
    files = {"synonyms": "terms.csv", "verdicts": "judged.csv"}
    for name in (*files.values(), "system.csv"):
        (stubbed_project / name).write_text("canary")
    system = {"dataset": "ward", "predictions": "system.csv"}
    run_check({f"datasets.ward.{key}": name for key, name in files.items()} | {"external.other": system})
    stubbed_project.run("git", "add", "--all")
    assert not re.search(r"ward/|\.csv", stubbed_project.run("git", "ls-files"))


@pytest.mark.parametrize("kind", ["kg_cmi", "stage_one"])
@pytest.mark.parametrize(
    ("files", "is_private"),
    [
        ({"origin.json": '{"private": true}'}, True),
        ({"origin.json": '{"private": false}'}, False),
        ({"README.md": "- Questions: a private table.\n- **Trained on private data.**"}, True),
        ({"README.md": "- Questions: SLAKE."}, False),
        ({}, True),
    ],
)
def test_privacy_of_start_from_is_inherited(stubbed_project, run_check, kind, files, is_private):
    vision = {"vision": None} if kind == "stage_one" else {}
    write_json(stubbed_project / "source/config.json", {"format_version": 2, "kind": kind} | vision)
    for name, text in files.items():
        (stubbed_project / "source" / name).write_text(text)
    run_check({f"start_from.{kind}": "source"})

    def read_settings(stage_id):
        return stubbed_project.read_json(f"artifacts/checks/{stage_id}.json")["settings"]

    assert ("{push: false}" in (stubbed_project / "dvc.yaml").read_text()) == is_private
    assert ("source/" not in stubbed_project.run("git", "status", "--short")) == is_private
    assert read_settings("postprocess/kg_cmi-demo-0")["private"] == is_private
    assert read_settings("pretrain")["private"] == (is_private and kind == "stage_one")
    training = read_settings("card/kg_cmi-demo-0")["sources"]["models"]["kg_cmi"]["datasets"]["demo"]
    assert training["private"] == is_private
    gallery_runs = (read_settings("gallery") or {"runs": []})["runs"]
    assert ("kg_cmi" not in {run["model"] for run in gallery_runs}) == is_private


@pytest.mark.slow
def test_private_outputs_reach_only_private_remote(stubbed_project, tmp_path):
    project = stubbed_project
    add_private_table(project)
    project.override_settings({"private_remote": "Vault"})
    project.run("dvc", "remote", "add", "Vault", tmp_path / "vault")
    project.repro()
    project.commit()
    assert push_and_list_leaks(project, tmp_path / "remote", "--remote", "store") == []
    assert push_and_list_leaks(project, tmp_path / "remote") == []

    project.run("git", "clone", "--quiet", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    clone.run("dvc", "remote", "add", "--local", "--default", "store", tmp_path / "remote")
    clone.run("dvc", "pull")
    path = "artifacts/questions/rows/ward.parquet"
    assert (clone / path).read_bytes() == (project / path).read_bytes()

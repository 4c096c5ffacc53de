"""The validation that `make repro` runs before it invokes DVC."""

import subprocess

import pytest

from pipeline.project.prepare import RWLOCK_FILE, main, remove_corrupt_rwlock
from tests.projects import ROOT

VALID_LOCK = '{"write": {"reports": {"pid": 1, "cmd": "dvc repro"}}, "read": {}}'


@pytest.mark.parametrize(("content", "is_kept"), [("", False), (VALID_LOCK[:20], False), (VALID_LOCK, True)])
def test_only_corrupt_rwlock_is_removed(tmp_path, content, is_kept):
    (rwlock_file := tmp_path / RWLOCK_FILE).parent.mkdir(parents=True)
    rwlock_file.write_text(content)
    rwlock_file.with_suffix(".lock").touch()
    remove_corrupt_rwlock(tmp_path)
    assert rwlock_file.exists() == is_kept


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("seeds", 0),
        ("models", "kg_cmi"),
        ("captions", None),
        ("datasets", ["slake"]),
        ("datasets", {"a": "b"}),
    ],
)
def test_wrong_type_in_params_names_key(new_project, monkeypatch, key, value):
    monkeypatch.chdir(new_project.root)
    main()
    with new_project.edit_yaml() as params:
        params[key] = value
    with pytest.raises(SystemExit, match=rf"params\.yaml: {key}\S*: must be a"):
        main()


def test_make_repro_runs_checks_before_dvc():
    commands = subprocess.check_output(
        ["make", "--dry-run", "--old-file=install", "repro"], cwd=ROOT, text=True
    )
    assert commands.index("-m pipeline.project.prepare") < commands.index("dvc repro")

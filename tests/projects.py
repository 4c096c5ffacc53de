"""Projects in temporary directories, run through the DVC CLI."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

from pipeline.data.datasets.synthetic.generate import generate_demo
from pipeline.project.create import create_project
from pipeline.project.study import apply_overrides

ROOT = Path(__file__).parents[1]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "HF_HUB_OFFLINE": "1",
    "PYTHONDONTWRITEBYTECODE": "",  # each stage would compile the project's modules again
    "CUDA_VISIBLE_DEVICES": "",  # many tests compare bytes, and CUDA kernels are not deterministic
    "NUMBA_CACHE_DIR": str(ROOT / ".numba_cache"),
    **{f"GIT_{role}_{field}": "test" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")},
}


def parse_executed_stages(log):
    return set(re.findall(r"Running stage '(.+)':", log)) - {"fingerprint_demo", "check"}


class Project:
    def __init__(self, root):
        self.root = root

    @classmethod
    def create(cls, root, profile):
        """Create a project on a small copy of the demo data, with odd numbers of held-out questions."""
        create_project(root)
        generate_demo(root / "data/small", scale=0.06)
        for file in (root / "data/small/slake" / f"{split}.json" for split in ("validate", "test")):
            file.write_text(json.dumps(json.loads(file.read_text())[:-1]))
        (root / "profiles/tiny.yaml").write_text(yaml.safe_dump(profile))
        (root / "params.yaml").write_text(
            (root / "params.yaml").read_text().replace("data/demo", "data/small")
        )
        with (project := cls(root)).edit_yaml() as params:
            params.update(profile="tiny", kg={"min_count": 1})
        return project

    def __truediv__(self, path):
        return self.root / path

    def copy(self, root):
        shutil.copytree(self.root, root, symlinks=True)
        return Project(root)

    @contextmanager
    def edit_yaml(self, file="params.yaml"):
        content = yaml.safe_load((self / file).read_text())
        yield content
        (self / file).write_text(yaml.safe_dump(content, sort_keys=False))

    def run(self, *command, expect_failure=False):
        process = subprocess.run(
            list(map(str, command)), cwd=self.root, env=ENVIRONMENT, text=True, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )  # fmt: skip
        assert bool(process.returncode) == expect_failure, process.stdout
        assert "Traceback" not in process.stdout, process.stdout
        return process.stdout

    def repro(self, *arguments):
        """Run `dvc repro` and return the names of the executed stages, except those that always run."""
        return parse_executed_stages(self.run("dvc", "repro", *arguments))

    def commit(self, *paths):
        """Commit `paths`, or by default every file that git does not ignore."""
        self.run("git", "add", "--", *paths or ["."])
        self.run("git", "commit", "--quiet", "--message", "Update", "--", *paths)

    def append_text(self, path, text):
        (self / path).write_text((self / path).read_text() + text)

    def override_settings(self, overrides):
        """Set each dotted key of `overrides` in params.yaml or in the profile."""
        with self.edit_yaml() as params, self.edit_yaml("profiles/tiny.yaml") as profile:
            new_params, new_profile = apply_overrides(params, profile, overrides)
            params.update(new_params)
            profile.update(new_profile)

    def read_json(self, path):
        return json.loads((self / path).read_text())

    def read_jsonl(self, path):
        return [json.loads(line) for line in (self / path).read_text().splitlines()]

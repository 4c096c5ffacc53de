"""The hashes that DVC would compute after earlier stages have rewritten their outputs."""

from pathlib import Path
from typing import cast

from dvc.repo import Repo
from dvc_data.hashfile.build import build
from dvc_data.hashfile.hash_info import HashInfo
from dvc_data.hashfile.tree import Tree

HASH_NAME = "md5"


def paths_overlap(first: Path, second: Path) -> bool:
    depth = min(len(first.parts), len(second.parts))
    return first.parts[:depth] == second.parts[:depth]


class HashOverlay:
    """File hashes that take precedence over the workspace. Paths are relative to the project."""

    def __init__(self, repository: Repo) -> None:
        self.repository = repository
        self.outputs: dict[Path, dict[Path, HashInfo]] = {}

    def add_output(self, path: Path, hash_info: HashInfo) -> None:
        """Replace the file or directory at `path` with the object `hash_info` of DVC's cache."""
        if hash_info.isdir:
            self.outputs[path] = _list_files(path, Tree.load(self.repository.cache.local, hash_info))
        else:
            self.outputs[path] = {path: hash_info}

    def compute_hash(self, path: Path) -> HashInfo | None:
        """Return the hash of a file or directory, or None if no replaced output overlaps it."""
        if path in self.outputs.get(path, ()):
            return self.outputs[path][path]
        if not (outputs := [output for output in self.outputs if paths_overlap(output, path)]):
            return None
        files = {
            file: hash_info
            for file, hash_info in self._hash_workspace_directory(path).items()
            if not any(paths_overlap(output, file) for output in outputs)
        }
        for output in outputs:
            files |= self.outputs[output]
        if path in files:
            return files[path]
        tree = Tree()
        for file, hash_info in files.items():
            if file.is_relative_to(path):
                tree.add(file.relative_to(path).parts, None, hash_info)
        tree.digest()
        return tree.hash_info

    def _hash_workspace_directory(self, path: Path) -> dict[Path, HashInfo]:
        if not path.is_dir():
            return {}
        repository = self.repository
        _, _, tree = build(
            repository.cache.local,
            str(path.absolute()),
            repository.fs,
            HASH_NAME,
            ignore=repository.dvcignore,
            dry_run=True,
        )
        return _list_files(path, cast(Tree, tree))


def _list_files(directory: Path, tree: Tree) -> dict[Path, HashInfo]:
    return {directory.joinpath(*parts): hash_info for parts, _, hash_info in tree}

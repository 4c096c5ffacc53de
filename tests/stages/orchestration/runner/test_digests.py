import hashlib
import shutil

import pytest

from pipeline.paths import STATE_DIRECTORY
from stages.orchestration.runner import digests


def test_hash_files_caches_finished_files_on_interrupt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(digests, "MIN_CACHED_AGE_NS", -(10**9))
    (image_directory := tmp_path / "images").mkdir()
    for name in "abcd":
        (image_directory / name).write_text(name)
    hashed_names, file_digest = [], hashlib.file_digest

    def interrupt_third_file(file, algorithm):
        hashed_names.append(file.name[-1])
        if len(hashed_names) == 3:
            raise KeyboardInterrupt
        return file_digest(file, algorithm)

    monkeypatch.setattr(hashlib, "file_digest", interrupt_third_file)
    with pytest.raises(KeyboardInterrupt):
        digests.hash_files([image_directory])
    resumed_digest = digests.hash_files([image_directory])
    assert hashed_names == list("abccd")
    shutil.rmtree(STATE_DIRECTORY)
    assert digests.hash_files([image_directory]) == resumed_digest

from unittest.mock import Mock

from stages.orchestration.records import checkpoints


def test_cached_snapshot_is_verified_once_for_each_listing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(checkpoints.hub_constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(checkpoints, "_get_snapshot", get_snapshot := Mock(wraps=checkpoints._get_snapshot))
    repository = tmp_path / "models--lab--encoder"
    (repository / "refs").mkdir(parents=True)
    for call_count, revision in enumerate(["a" * 40, "b" * 40], 1):
        (snapshot := repository / "snapshots" / revision).mkdir(parents=True)
        for name in ("config.json", "model.safetensors"):
            (snapshot / name).write_text("{}")
        (repository / "refs/main").write_text(revision)
        assert [checkpoints.fetch_checkpoint("lab/encoder") for _ in range(2)] == [(snapshot, revision)] * 2
        assert get_snapshot.call_count == call_count

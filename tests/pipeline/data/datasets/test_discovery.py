import pytest

from pipeline.data.datasets.discovery import DiscoveredSources, discover_datasets
from pipeline.errors import InputError

SLAKE_ROWS = [{"qid": 1, "img_name": "xmlab1/source.jpg", "q_lang": "en"}]


def test_formats_are_detected_by_file_contents(tmp_path, write_file):
    write_file("a/data/train/radiology/captions.txt", "")
    write_file("b/train_captions.csv", "")
    write_file("c/release/figures.jsonl", {"pdf_hash": "ab", "radiology": True})
    write_file("d/very/deep/Slake1.0/train.json", SLAKE_ROWS)
    write_file("e/trainset.json", [{"image_name": "synpic1.jpg", "image_organ": "HEAD"}])
    write_file("f/trainset.json", [{"image_name": "CT_1.jpg", "image_organ": "HAND"}])
    write_file("g/train.json", [{"text": "some other dataset"}])
    write_file("h/doid.obo", "")

    def create_entry(format_name, directory):
        return {"format": format_name, "path": str(tmp_path / directory)}

    captions = {"roco": "a", "rocov2": "b", "medicat": "c/release"}
    datasets = {"slake": "d/very/deep/Slake1.0", "vqa_rad": "e", "ovqa": "f"}
    assert discover_datasets(tmp_path) == DiscoveredSources(
        terminology=create_entry("obo", "h"),
        captions={name: create_entry(name, directory) for name, directory in captions.items()},
        datasets={name: create_entry(name, directory) for name, directory in datasets.items()},
    )


def test_umls_takes_precedence_over_obo(tmp_path, write_file):
    write_file("doid.obo", "")
    umls_directory = write_file("2024AB/META/MRCONSO.RRF", "").parent
    assert discover_datasets(tmp_path).terminology == {"format": "umls", "path": str(umls_directory)}


def test_copies_are_numbered_and_symlinks_ignored(tmp_path, write_file):
    write_file("one/train.json", SLAKE_ROWS)
    write_file("two/train.json", SLAKE_ROWS)
    (tmp_path / "two/loop").symlink_to(tmp_path)
    (tmp_path / "zlink").symlink_to(tmp_path / "one")
    assert list(discover_datasets(tmp_path).datasets) == ["slake", "slake_2"]


def test_image_directories_are_not_searched(tmp_path, write_file):
    write_file("imgs/inner/train.json", SLAKE_ROWS)
    write_file("scans/inner/train.json", SLAKE_ROWS)
    for index in range(60):
        write_file(f"scans/{index}.jpg", b"")
    assert discover_datasets(tmp_path) == DiscoveredSources(None, {}, {})


def test_missing_root_raises(tmp_path):
    with pytest.raises(InputError, match="no such directory"):
        discover_datasets(tmp_path / "missing")

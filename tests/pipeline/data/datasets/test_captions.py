import json
import shutil

import pytest
from pydantic import ValidationError

from pipeline.data.datasets.captions import CaptionSource, list_caption_files, read_captions
from pipeline.errors import InputError


def read_source(format_name, path, **settings):
    return read_captions(CaptionSource(format=format_name, path=path, **settings))


@pytest.fixture
def roco_directory(tmp_path, write_file, create_png):
    write_file(
        "roco/data/train/radiology/captions.txt",
        'ROCO_1\t "Halo" sign, 2" wide\nROCO_2\t Axial CT\u2028of the liver.\n\nROCO_3\t Chest film\n',
    )
    write_file("roco/data/train/radiology/images/ROCO_1.jpg", create_png(1))
    write_file("roco/data/train/radiology/images/ROCO_3.jpg", create_png(3)[:100])
    write_file("roco/data/train/non-radiology/captions.txt", "ROCO_9\t A bar chart\n")
    return tmp_path / "roco"


def test_roco_pairs_only_usable_images(roco_directory):
    captions = read_source("roco", roco_directory)
    assert captions.text["caption"].to_list() == [
        '"Halo" sign, 2" wide',
        "Axial CT of the liver.",
        "Chest film",
    ]
    assert captions.pairs["image"].to_list() == ["data/train/radiology/ROCO_1.jpg"]
    assert [error_message and error_message[:7] for error_message in captions.images["problem"]] == [
        None,
        "missing",
        "truncat",
    ]
    assert "ROCO_9" in read_source("roco", roco_directory, radiology_only=False).text["id"]


def test_text_is_independent_of_images(roco_directory):
    with_images = read_source("roco", roco_directory)
    shutil.rmtree(roco_directory / "data/train/radiology/images")
    without_images = read_source("roco", roco_directory)
    assert without_images.text.equals(with_images.text)
    assert without_images.pairs.is_empty() and without_images.pairs.schema == with_images.pairs.schema


def test_corrupt_images_above_limit_raise(roco_directory, write_file):
    write_file("roco/data/train/radiology/images/ROCO_2.jpg", b"")
    with pytest.raises(InputError, match=r"(?s)2 of its 3 images cannot be used.*ROCO_2\.jpg: not an image"):
        read_source("roco", roco_directory)


def test_roco_line_without_tab_raises(roco_directory, write_file):
    write_file("roco/data/test/radiology/captions.txt", "ROCO_4\t Fine\nROCO_5 Chest film\n")
    with pytest.raises(InputError, match=r"captions\.txt: line 2: expected an id, a tab"):
        read_source("roco", roco_directory)


def test_roco_kaggle_layout_uses_csv_file_names(tmp_path, write_file, create_png):
    write_file(
        "all_data/validation/radiologyvaldata.csv", 'id,name,caption\nROCO_1,PMC1_g2.jpg," CT, axial\n"\n'
    )
    write_file("all_data/validation/radiology/captions.txt", "ROCO_1\t CT, axial\n")
    write_file("all_data/validation/radiology/images/PMC1_g2.jpg", create_png())
    assert read_source("roco", tmp_path).pairs["caption"].to_list() == ["CT, axial"]


@pytest.mark.parametrize("directory", ["valid", "valid_images", "valid_images/valid"])
def test_rocov2_requires_extracted_archives(tmp_path, write_file, create_png, directory):
    write_file("valid_captions.csv", "ID,Caption\nROCOv2_1,Head CT\n")
    write_file("valid_images.zip", b"PK")
    with pytest.raises(InputError, match=r"unzip .*valid_images\.zip"):
        list_caption_files(CaptionSource(format="rocov2", path=tmp_path))
    write_file(f"{directory}/ROCOv2_1.jpg", create_png())
    assert read_source("rocov2", tmp_path).pairs["image"].to_list() == ["ROCOv2_1.jpg"]


def test_medicat_filters_radiology_and_strips_labels(tmp_path, write_file, create_png):
    records = [
        {"fig_uri": "1.png", "s2_caption": "Figure 4. Head CT.", "s2orc_caption": None, "radiology": True},
        {"fig_uri": "2.png", "s2_caption": "", "s2orc_caption": "Fig. 2: Knee MRI", "radiology": True},
        {"fig_uri": "3.png", "s2_caption": "Colonoscopy", "s2orc_caption": None, "radiology": False},
    ]
    write_file("release/figures.jsonl", "\n".join(json.dumps({"pdf_hash": "ab", **row}) for row in records))
    write_file("release/subcaptions_public.jsonl", {"pdf_hash": "ab", "fig_uri": "1.png", "text": "(A) CT"})
    write_file("release/figures/ab_1.png", create_png())
    captions = read_source("medicat", tmp_path)
    assert captions.text["caption"].to_list() == ["Head CT.", "Knee MRI"]
    assert captions.pairs["image"].to_list() == ["ab_1.png"]
    assert len(read_source("medicat", tmp_path, radiology_only=False).text) == 3


@pytest.mark.parametrize(
    ("first_caption", "second_caption", "is_duplicate"),
    [
        ("Axial CT of the liver.", "FIGURE 4b.  axial CT of the liver", True),
        ("Axial CT", "Fig 1 Axial CT", True),
        ("Figure 1 shows a cyst", "shows a cyst", False),
        ("Figure 1", "Figure 2", False),
        ("A 2.5 cm cyst", "A 25 cm cyst", False),
    ],
)
def test_key_is_equal_only_for_duplicate_captions(
    tmp_path, write_file, first_caption, second_caption, is_duplicate
):
    write_file("train_captions.csv", f"ID,Caption\n1,{first_caption}\n")
    table = write_file("captions.json", [{"caption": second_caption}])
    assert (
        read_source("rocov2", tmp_path).text["key"][0] == read_source("table", table).text["key"][0]
    ) == is_duplicate


def test_table_maps_columns_and_skips_empty_captions(write_file, create_png, caplog):
    write_file("a.png", create_png())
    table = write_file("reports.csv", "File;Findings\na.png;Normal chest\n;Left effusion\nb.png;\n")
    captions = read_source("table", table, columns={"image": "file", "caption": "findings"})
    assert sorted(captions.text["caption"]) == ["Left effusion", "Normal chest"]
    assert captions.pairs.select("caption", "image").rows() == [("Normal chest", "a.png")]
    assert "skipped 1 rows with an empty caption" in caplog.text


def test_list_caption_files_returns_captions_and_image_directory(roco_directory):
    directory = roco_directory / "data/train/radiology"
    assert list_caption_files(CaptionSource(format="roco", path=roco_directory)) == [
        directory / "captions.txt",
        directory / "images",
    ]


@pytest.mark.parametrize("format_name", ["roco", "rocov2", "medicat", "table"])
def test_directory_without_captions_raises(tmp_path, format_name):
    with pytest.raises(InputError, match="Set `path`"):
        list_caption_files(CaptionSource(format=format_name, path=tmp_path))


def test_source_privacy_and_inapplicable_settings():
    assert CaptionSource(format="table", path="a.csv").private
    assert not CaptionSource(format="table", path="a.csv", public=True).private
    source = CaptionSource(format="roco", path="roco")
    assert not source.private
    assert CaptionSource.model_validate_json(source.model_dump_json()) == source
    with pytest.raises(ValidationError, match="`columns` is only for the format table"):
        CaptionSource(format="roco", path="roco", columns={"caption": "text"})


def test_roco_accepts_carriage_return_line_endings(tmp_path):
    (directory := tmp_path / "data/train/radiology").mkdir(parents=True)
    (directory / "captions.txt").write_bytes(b"ROCO_1\t A cyst,\rseen twice.\rROCO_2\t A nodule.\r")
    assert read_captions(CaptionSource(format="roco", path=tmp_path)).text["id"].sort().to_list() == [
        "ROCO_1",
        "ROCO_2",
    ]


def test_captions_are_nfc_normalized(tmp_path, write_file):
    write_file("train_captions.csv", "ID,Caption\n1,Sjo\u0308gren syndrome\n")
    assert read_source("rocov2", tmp_path).text["caption"].to_list() == ["Sjögren syndrome"]


def test_file_name_is_image_column_only_in_imagefolder(tmp_path, write_file, create_png):
    content = "file_name,text\nscan.png,Head CT\n"
    write_file("hub/train/metadata.csv", content)
    write_file("hub/train/scan.png", create_png())
    assert read_source("table", tmp_path / "hub").pairs["image"].to_list() == ["train/scan.png"]
    assert read_source("table", write_file("reports.csv", content)).images.is_empty()

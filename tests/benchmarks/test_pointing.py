"""Matching questions and heatmap patches to SLAKE's bounding boxes."""

import json

from PIL import Image

from benchmarks.pointing import compute_patch_centers, contains_point, find_unique_label, read_boxes


def test_xywh_boxes_contain_row_major_patch_centers(tmp_path):
    Image.new("L", (200, 100)).save(tmp_path / "source.jpg")
    detections = [{"Left Lung": [120, 10, 60, 30]}, {"Right Lung": [20, 60, 60, 30]}]
    (tmp_path / "detection.json").write_text(json.dumps(detections))
    boxes, centers = read_boxes(tmp_path / "source.jpg"), compute_patch_centers(2)
    assert [contains_point(boxes["left lung"], center) for center in centers] == [False, True, False, False]
    assert [contains_point(boxes["lung"], center) for center in centers] == [False, True, True, False]


def test_find_unique_label_requires_exactly_one_match():
    labels = {"lung", "lung cancer", "liver", "ear"}
    expected = {
        "Where is the Lung Cancer?": "lung cancer",
        "Are the lungs clear?": "lung",
        "Lung or liver?": None,
        "Is the heart large?": None,
    }
    assert {question: find_unique_label(question, labels) for question in expected} == expected

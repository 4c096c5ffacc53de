import pytest

from pipeline.reporting.published import compare_with_paper

SUMMARY = {"dataset": "rad", "scored_on": "test", "questions": 451, "network_alone": None}
DATASET = {"format": "vqa_rad", "split": "mevf", "train_fraction": 1, "synthetic": False}
PRETRAINED_MODEL = {"is_continued": False, "uses_stage_one": True, "datasets": {"rad": {"triples": None}}}
STANDALONE_MODEL = PRETRAINED_MODEL | {"uses_stage_one": False}
SOURCES = {
    "profile": "paper",
    "terminology": {"format": "umls"},
    "captions": {name: {"format": name} for name in ("roco", "medicat")},
    "datasets": {"rad": DATASET},
    "models": {"mmcap": PRETRAINED_MODEL, "kg_cmi": STANDALONE_MODEL, "baseline": STANDALONE_MODEL},
}


def test_paper_accuracy_is_shown_only_for_published_models():
    assert compare_with_paper("mmcap", SUMMARY, SOURCES) == {"Paper": "77.8", "Unlike the paper": ""}
    assert compare_with_paper("baseline", SUMMARY, SOURCES) == {"Paper": "–", "Unlike the paper": ""}


@pytest.mark.parametrize(
    ("model", "overrides", "expected"),
    [
        (
            "mmcap",
            {"profile": "cpu", "datasets": {"rad": DATASET | {"split": "official"}}},
            "cpu profile, official split",
        ),
        (
            "mmcap",
            {"terminology": {"format": "obo"}, "captions": {"v2": {"format": "rocov2"}}},
            "not UMLS, other captions",
        ),
        (
            "mmcap",
            {"terminology": None, "models": {"mmcap": PRETRAINED_MODEL | {"is_continued": True}}},
            "another starting point",
        ),
        ("kg_cmi", {"terminology": None}, ""),
        ("kg_cmi", {"models": {"kg_cmi": PRETRAINED_MODEL}}, "stage one's adapter"),
    ],
)
def test_protocol_differences_are_listed(model, overrides, expected):
    assert compare_with_paper(model, SUMMARY, SOURCES | overrides)["Unlike the paper"] == expected


def test_reranker_is_listed_as_difference():
    cells = compare_with_paper("mmcap", SUMMARY | {"network_alone": 70}, SOURCES)
    assert cells["Unlike the paper"] == "reranker"

"""The papers' published results, and the differences between a run's protocol and theirs."""

from collections.abc import Mapping
from typing import Any

from ..evaluation.protocols import PAPER_CAPTION_FORMATS, PAPER_SPLITS, PAPER_TEST_QUESTION_COUNTS

# Overall test accuracy by model and data format: MMCAP's table 1 and KG-CMI's table I.
PAPER_ACCURACY = {
    ("mmcap", "slake"): 84.8,
    ("mmcap", "vqa_rad"): 77.8,
    ("kg_cmi", "slake"): 84.26,
    ("kg_cmi", "vqa_rad"): 78.21,
    ("kg_cmi", "ovqa"): 79.58,
}
PAPER_MODELS_WITHOUT_STAGE_ONE = {"kg_cmi"}
PAPER_GRAPH_LABEL = "MMCAP paper"
PAPER_GRAPH_STATS = {"nodes": 15_635, "edges": 130_196, "relations": 50}  # appendix A


def compare_with_paper(model: str, summary: Mapping[str, Any], sources: Mapping[str, Any]) -> dict[str, str]:
    """Return the report's "Paper" and "Unlike the paper" cells.

    Args:
        summary: The result of `RunGroup.compute_summary`.
        sources: The provenance record from the `check` stage.
    """
    dataset, profile = sources["datasets"][summary["dataset"]], sources["profile"]
    paper_accuracy = PAPER_ACCURACY.get((model, dataset["format"]))
    if paper_accuracy is None or dataset["synthetic"] or model not in sources["models"]:
        return {"Paper": "–", "Unlike the paper": ""}
    uses_stage_one = sources["models"][model]["uses_stage_one"]
    is_continued = sources["models"][model]["is_continued"]
    is_pretrained = uses_stage_one and not is_continued
    caption_formats = {source["format"] for source in sources["captions"].values()}
    is_test_split = summary["scored_on"] == "test"
    has_triples = sources["models"][model]["datasets"][summary["dataset"]]["triples"]
    postprocessing = "graph answering" if has_triples else "reranker"
    differences = {
        f"{profile} profile": profile != "paper",
        f"{dataset['split']} split": dataset["split"] != PAPER_SPLITS[dataset["format"]],
        postprocessing: summary["network_alone"] is not None,
        "another starting point": is_continued,
        "stage one's adapter": uses_stage_one and model in PAPER_MODELS_WITHOUT_STAGE_ONE,
        "not UMLS": is_pretrained and (sources["terminology"] or {}).get("format") != "umls",
        "other captions": is_pretrained and caption_formats != PAPER_CAPTION_FORMATS,
        "less training data": dataset["train_fraction"] < 1,
        "validation questions": not is_test_split,
        "other questions": is_test_split
        and summary["questions"] != PAPER_TEST_QUESTION_COUNTS[dataset["format"]],
    }
    return {
        "Paper": f"{paper_accuracy:.1f}",
        "Unlike the paper": ", ".join(label for label, is_different in differences.items() if is_different),
    }

"""Sentence reduction. Except in the last test, a stub replaces the pretrained model."""

import polars as pl
import pytest
from huggingface_hub import try_to_load_from_cache

from pipeline.errors import InputError
from pipeline.evaluation.config import EXTRACTION_CHECKPOINT, EXTRACTION_REVISION
from pipeline.evaluation.extracted_match import match_predictions
from pipeline.evaluation.sentences import (
    SentenceReducer,
    fetch_extraction_model,
    validate_span,
)

QUESTION = "Which organ is enlarged?"


@pytest.fixture
def prompts(monkeypatch):
    """The prompts of a stub model, which answers "kidney", or "no" to a yes/no prompt."""
    recorded_prompts = []

    def generate_outputs(self, prompts, is_yes_no):
        recorded_prompts.extend(prompts)
        return iter(["no" if is_yes_no else "kidney"] * len(prompts))

    monkeypatch.setattr(SentenceReducer, "generate_outputs", generate_outputs)
    return recorded_prompts


def match_sentences(tmp_path, cases):
    rows = pl.DataFrame(cases, ["question", "prediction", "answer"], orient="row").with_row_index("id")
    reducer = SentenceReducer("cpu", tmp_path / "cache.sqlite")
    return match_predictions(rows, rows["prediction"], reduce_sentences=reducer)[
        "extracted_correct"
    ].to_list()


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ("The enlarged organ is the Kidney.", "Kidney"),
        ("It is the kidney, not the liver.", "kidney"),
        ("It is the kidney, which lies behind the liver.", "kidney"),
        ("The kidney is enlarged and has no cyst.", "kidney"),
        ("It may be the kidney or the liver.", "kidney or the liver"),
        ("They are the kidney, liver, and spleen in this scan.", "kidney, liver, and spleen"),
        ("It may be the liver or the kidney.", ""),
        ("The liver and the kidney are enlarged.", ""),
        ("They are the liver, kidney.", ""),
        ("The liver is larger than the kidney.", ""),
        ("The kidney is not enlarged.", ""),
        ("I don't think that it is the kidney.", ""),
        ("It is the liver.", ""),
    ],
)
def test_validate_span_requires_one_asserted_answer(context, expected):
    assert validate_span("kidney", QUESTION, context) == expected


def test_model_reads_each_distinct_sentence_once_across_runs(tmp_path, prompts):
    cases = [(QUESTION, "The kidney is enlarged.", "kidney")] * 2 + [
        (QUESTION, "The kidney is enlarged, unlike the liver.", "liver"),
        ("Is there a cyst?", "I see no cyst in this scan.", "no"),
        ("Is there a cyst?", "There may or may not be a cyst.", "no"),
    ]
    for _ in range(2):
        assert match_sentences(tmp_path, cases) == [True, True, False, True, False]
        assert len(prompts) == 4


def test_prompt_is_independent_of_reference(tmp_path, prompts):
    for answer in ("kidney", "liver"):
        match_sentences(tmp_path / answer, [(QUESTION, "The kidney is as large as the liver.", answer)])
    assert prompts[0] == prompts[1]


def test_model_reads_no_short_or_conflicting_answer(tmp_path, prompts):
    predictions = ["left kidney", "kidney, liver, spleen", "The answer is kidney. The answer is liver."]
    assert not any(match_sentences(tmp_path, [(QUESTION, text, "kidney") for text in predictions]))
    assert not prompts and not list(tmp_path.iterdir())


def test_prompt_of_long_output_has_its_start_and_end(tmp_path, prompts):
    prediction = f"Let me look. {'It is dense. ' * 5000}It is the kidney."
    assert match_sentences(tmp_path, [(QUESTION, prediction, "kidney")]) == [True]
    assert len(prompts[0]) < 700 and prompts[0].startswith("Let me look.")


def test_unavailable_model_raises_with_download_command(monkeypatch):
    def fail_download(*arguments, **options):
        raise OSError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    with pytest.raises(InputError, match=f"hf download {EXTRACTION_CHECKPOINT}"):
        fetch_extraction_model()


@pytest.mark.slow
@pytest.mark.skipif(
    not try_to_load_from_cache(EXTRACTION_CHECKPOINT, "model.safetensors", revision=EXTRACTION_REVISION),
    reason="the pretrained model is not in the Hugging Face cache",
)
def test_pretrained_model_reduces_sentences(tmp_path):
    expected_matches = {
        (QUESTION, "The enlarged organ in this scan is the kidney.", "kidney"): True,
        ("Is there a cyst?", "In this scan, I see no sign of a cyst.", "no"): True,
        ("Is the heart enlarged?", "The film shows an enlarged heart.", "yes"): True,
        (QUESTION, "The liver is enlarged, while the kidney looks normal.", "kidney"): False,
        ("Is there a cyst?", "This image shows a close-up view of pink tissue.", "no"): False,
    }
    assert match_sentences(tmp_path, list(expected_matches)) == list(expected_matches.values())

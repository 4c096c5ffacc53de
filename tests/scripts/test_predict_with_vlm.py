import runpy
from pathlib import Path

import pytest
import transformers as hf

from pipeline.evaluation.dataset_export import export_dataset
from pipeline.evaluation.external import read_predictions
from tests.pipeline.evaluation.run_factory import DATASET
from tests.pipeline.evaluation.test_dataset_export import create_artifacts
from tests.tiny_checkpoints import ENCODER_SIZES, train_tokenizer

SCRIPT = Path(__file__).parents[2] / "scripts/predict_with_vlm.py"
CHAT_TEMPLATE = "{% for part in messages[0].content %}{{ part.text or '<image>' }}{% endfor %}"


def write_llava_checkpoint(directory):
    hf.set_seed(0)
    tokenizer = train_tokenizer(["Which organ?"], "$A")
    tokenizer.add_special_tokens({"extra_special_tokens": ["<image>"]})
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(image_size=16, patch_size=8, **ENCODER_SIZES),
        text_config=hf.LlamaConfig(vocab_size=len(tokenizer), **ENCODER_SIZES),
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    hf.LlavaForConditionalGeneration(config).save_pretrained(directory)
    image_processor = hf.CLIPImageProcessor(size={"shortest_edge": 16}, crop_size=16)
    hf.LlavaProcessor(image_processor, tokenizer, patch_size=8, chat_template=CHAT_TEMPLATE).save_pretrained(
        directory
    )


@pytest.mark.slow
def test_script_writes_readable_predictions_and_does_not_overwrite_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    export_dataset(create_artifacts(tmp_path), DATASET, Path("export"))
    write_llava_checkpoint("tiny")
    arguments = ["export/test.jsonl", "--model", "tiny", "--sample", "3", "--max-new-tokens", "2"]
    monkeypatch.setattr("sys.argv", [str(SCRIPT), *arguments])
    runpy.run_path(SCRIPT, run_name="__main__")
    with pytest.raises(SystemExit):
        runpy.run_path(SCRIPT, run_name="__main__")
    assert "already exists" in capsys.readouterr().err

    test_ids = {f"q{index:02}" for index in range(20)}
    predictions = read_predictions(
        Path("export/test.tiny.jsonl"), test_ids, "a test question", is_subset=True
    )
    assert len(predictions) == 3
    assert all(text and "Answer the question" not in text for text in predictions.values())

"""The gallery explains the answer that was scored."""

import json

import polars as pl
from PIL import Image

from pipeline import inference
from pipeline.postprocessing.predictor import Predictor
from pipeline.reporting import gallery


def test_gallery_attributes_the_predicted_choice(model_factory, tmp_path, monkeypatch):
    model = model_factory.create_model("baseline").eval()
    Predictor(model, model.create_collator()).save_pretrained(tmp_path / "model")
    pipeline = inference.VQAPipeline(tmp_path / "model", "cpu")
    pl.DataFrame(
        {
            "id": ["1", "2", "3"],
            "choices": [["Thymus", "Yes"], ["No", "Thymus"], ["Thymus", "Pancreas"]],
            "prediction": ["Yes", "No", ""],
        }
    ).with_columns(
        **dict.fromkeys(("image", "question", "answer", "answer_type", "content_type"), pl.lit("Thymus")),
        confidence=0.5,
        abstained=False,
        facts=[],
    ).write_parquet(tmp_path / "predictions.parquet")
    attributed_answers, compute_attribution = [], inference.compute_attribution

    def record_answer(model, batch):
        attributed_answers.append(model.config.answers[batch.labels.item()])
        return compute_attribution(model, batch)

    monkeypatch.setattr(inference, "compute_attribution", record_answer)
    monkeypatch.setattr(gallery, "load_indexed_image", lambda row: Image.new("RGB", (64, 64)))
    gallery.render_gallery(pipeline, tmp_path, pl.DataFrame({"image": ["Thymus"]}), tmp_path / "gallery.json")
    examples = json.loads((tmp_path / "gallery.json").read_text())
    assert attributed_answers == [example["prediction"] for example in examples] == ["Yes", "No"]

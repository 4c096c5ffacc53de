"""Captions from stage one."""

import numpy as np
import pytest
import torch
from PIL import Image

from pipeline import load
from pipeline.data.batching.collators import collate_images
from pipeline.data.images.transforms import resize_to_pixels
from pipeline.errors import InputError
from tests.model_factory import CAPTIONS
from tests.pipeline.data.images.test_dicom import create_dicom, encode_dicom
from tests.projects import ROOT

FORMAT_1_DIRECTORY = ROOT / "tests/fixtures/format_1"
PIXELS = np.random.default_rng(0).integers(256, size=(32, 32), dtype=np.uint8)


@pytest.fixture(scope="module")
def captioner():
    return load(str(FORMAT_1_DIRECTORY / "stage_one"))


@pytest.mark.parametrize("caption_vocabulary", [False, True])
def test_caption_reproduces_training_caption_of_each_image(model_factory, tmp_path, caption_vocabulary):
    model = model_factory.create_stage_one(caption_vocabulary=caption_vocabulary)
    images = [Image.new("RGB", (32, 32), color) for color in ("black", "white")]
    pixels = np.stack([resize_to_pixels(image, model.config.vision.size) for image in images])
    features = collate_images(model.vision.compute_cached_features(pixels)[:, 0])
    batch = model.create_collator()(features, CAPTIONS[:2], [[0], [1]])
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(100):
        optimizer.zero_grad()
        model(batch)["vision"].backward()
        optimizer.step()
    model.save_pretrained(tmp_path)
    assert list(map(load(tmp_path).caption, images)) == CAPTIONS[:2]


def test_format_1_caption_accepts_every_image_source(captioner, tmp_path, monkeypatch):
    prefixes, generate = [], captioner.model.language_model.generate

    def record_prefix(prefix, *args, **kwargs):
        prefixes.append(prefix)
        return generate(prefix, *args, **kwargs)

    monkeypatch.setattr(captioner.model.language_model, "generate", record_prefix)
    Image.fromarray(PIXELS).save(path := tmp_path / "image.png")
    frames = encode_dicom(create_dicom(np.stack([255 - PIXELS, PIXELS]), dtype=np.uint8))
    sources = [PIXELS, str(path), path, path.read_bytes(), Image.open(path)]
    captions = {*map(captioner.caption, sources), captioner.caption(frames, frame=1)}
    assert len(captions) == 1 and all(torch.equal(prefix, prefixes[0]) for prefix in prefixes)
    captioner.caption(frames, frame=0)
    assert not torch.equal(prefixes[-1], prefixes[0])


def test_caption_on_cuda_matches_cpu(captioner, cuda_device):
    cuda_captioner = type(captioner)(captioner.directory, str(cuda_device))
    assert cuda_captioner.caption(PIXELS) == captioner.caption(PIXELS)


def test_caption_rejects_missing_image(captioner):
    with pytest.raises(InputError, match=r"absent\.png: missing"):
        captioner.caption("absent.png")


@pytest.mark.parametrize("method", ["ask", "ask_about", "ask_table", "explain", "locate"])
def test_stage_one_rejects_questions(captioner, method):
    with pytest.raises(InputError, match=r"is stage one, .* cannot answer questions"):
        getattr(captioner, method)(PIXELS, "Which organ?")


def test_stage_one_rejects_triples():
    with pytest.raises(InputError, match="no graph answering"):
        load(FORMAT_1_DIRECTORY / "stage_one", triples="facts.csv")


def test_fine_tuned_model_rejects_caption():
    with pytest.raises(InputError, match="load artifacts/stage_one"):
        load(FORMAT_1_DIRECTORY / "kg_cmi").caption(PIXELS)

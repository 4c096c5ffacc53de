import io
import json

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def create_png():
    """Return a function that encodes a small random image for a seed."""

    def create_png(seed=0):
        buffer = io.BytesIO()
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (24, 32), np.uint8)).save(buffer, "PNG")
        return buffer.getvalue()

    return create_png


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes bytes, text or a JSON-serializable object under `tmp_path`."""

    def write_file(relative_path, content):
        if not isinstance(content, bytes | str):
            content = json.dumps(content)
        path = tmp_path / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file

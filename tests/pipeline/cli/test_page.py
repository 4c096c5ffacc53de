import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from pipeline import load

QUESTION = "Which organ is abnormal?"


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        return server_socket.getsockname()[1]


@pytest.fixture
def create_client(monkeypatch, tmp_path):
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "False")  # the test client ignores analytics_enabled=False
    from gradio_client import Client

    return lambda url: Client(url, verbose=False, analytics_enabled=False, download_files=tmp_path / "client")


def ask_question(client, image_file, question=QUESTION):
    from gradio_client import handle_file

    return client.predict(handle_file(image_file), question, api_name="/ask")


def test_page_answers_on_loopback_without_analytics(
    model_directory, image_file, monkeypatch, flag_all_images, port, create_client
):
    from pipeline.cli.page import launch_page

    monkeypatch.setattr("gradio.analytics.analytics_enabled", lambda: True)  # the default outside this test
    for name in ("version_check", "_do_analytics_request"):
        monkeypatch.setattr(f"gradio.analytics.{name}", lambda *arguments: None)
    pipeline = load(model_directory)
    with launch_page(pipeline, "model", port) as page:
        assert (page.server_name, page.share, page.analytics_enabled) == ("127.0.0.1", False, False)
        assert not page.run_history
        client = create_client(page.local_url)
        answer, confidence, *_, heatmap, _, reply = ask_question(client, image_file)
        assert f"{answer['value']} ({confidence})" == str(pipeline.ask(image_file, QUESTION))
        assert reply == {"key": ""}
        assert Image.open(heatmap["value"]).size == (384, 384)
        flag_all_images()
        answer, confidence, *_ = ask_question(client, image_file)
        assert answer["value"].startswith("Unreliable. The image is unlike") and confidence == "None"
        assert "is empty" in ask_question(client, image_file, "")[-1]["question_error"]


@pytest.mark.parametrize("model_directory", ["baseline"], indirect=True)
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_deletes_uploads(
    model_directory, image_file, monkeypatch, tmp_path, port, create_client, signal_number, request
):
    from pipeline.cli.page import serve_page

    def upload_and_send_signal(url):
        try:
            ask_question(create_client(url), image_file)
            return [path.name for path in parent_directory.rglob("*")]
        finally:
            os.kill(os.getpid(), signal_number)

    def start_client(*arguments, **options):
        futures.append(executor.submit(upload_and_send_signal, f"http://127.0.0.1:{port}"))

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        handler = signal.signal(number, lambda *arguments: pytest.fail("serve_page installed no handler"))
        request.addfinalizer(lambda number=number, handler=handler: signal.signal(number, handler))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    parent_directory, futures = tmp_path / "uploads", []
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(parent_directory))
    monkeypatch.setattr("pipeline.cli.page.print", start_client, raising=False)  # called after the launch
    with ThreadPoolExecutor(1) as executor:
        serve_page(model_directory, port)
    assert image_file.name in futures[0].result()
    assert not list(parent_directory.iterdir())

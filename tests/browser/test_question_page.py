"""The page of `kgvqa serve`, with a stub in place of the model."""

import re
import socket
from threading import Event

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.pipeline.data.images.image_factory import encode_image
from tests.pipeline.data.images.test_dicom import create_dicom, encode_dicom

MARKUP = "<img src=x onerror=alert(1)> ${alert(2)} {{value}}"
DROP_SCRIPT = """(element, [name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  element.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""
READ_PIXEL_SCRIPT = """expected => {
  const image = document.querySelector("#preview img");
  if (!image?.naturalWidth) return false;
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  context.drawImage(image, 0, 0);
  return context.getImageData(0, 0, 1, 1).data[0] === expected;
}"""


class StubPipeline:
    """Answer with the question and the image's first pixel value, once `can_answer` is set."""

    has_graph_answers = True

    def __init__(self):
        self.was_called, self.can_answer = Event(), Event()
        self.can_answer.set()

    def ask(self, image, question):
        from kg.query.answer import Form, Query
        from pipeline.postprocessing.predictor import Answer

        query = Query(Form.LOOKUP, (), (), (), f"({MARKUP}, treatment, ?)", ("in a child",))
        return Answer("unknown", None, abstained=True, reason=f"No triple: {question}", query=query)

    def explain(self, content, question, frame):
        from pipeline.data.images.image_io import load_image
        from pipeline.errors import InputError
        from pipeline.inference import Explanation
        from pipeline.postprocessing.predictor import Answer

        if question == MARKUP:
            raise InputError(question)
        image = load_image(content, frame)
        self.was_called.set()
        self.can_answer.wait(timeout=60)
        answer = Answer(f"{question} {image.getpixel((0, 0))[0]}", 0.5)
        if question == "A flower?":
            answer = Answer("surgery", None, reason="The image is unlike the training data.")
        return Explanation(answer, np.zeros((2, 2)), image, [], MARKUP, np.ones((2, 2)), image)


@pytest.fixture(scope="module")
def server(browser):
    from pipeline.cli.page import launch_page

    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        port = server_socket.getsockname()[1]
    with launch_page(pipeline := StubPipeline(), MARKUP, port) as page:
        yield page.local_url, pipeline


@pytest.fixture
def page(tab, server):
    """The page without an image. It is loaded once, because Gradio's scripts are slow to start."""
    if tab.url != server[0]:
        tab.goto(server[0])
    tab.get_by_role("button", name="Clear").click()
    expect(tab.locator("#preview")).to_contain_text("No image")
    return tab


def create_png(value):
    return encode_image(Image.new("L", (16, 16), value))


def create_series(*values):
    return encode_dicom(
        create_dicom(
            [np.full((16, 16), value) for value in values], dtype=np.uint8, WindowCenter=128, WindowWidth=256
        )
    )


def upload_file(page, name, content):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose an image").click()
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})


def drop_file(page, name, content):
    page.locator("#preview").evaluate(DROP_SCRIPT, [name, list(content)])


def wait_for_preview(page, pixel_value):
    page.wait_for_function(READ_PIXEL_SCRIPT, arg=pixel_value, polling=100)


def ask_question(page, question):
    page.get_by_label("Question").fill(question)
    page.get_by_label("Question").press("Enter")


def expect_answer(page, answer):
    expect(page.locator("#answer textarea")).to_have_value(answer)
    expect(page.locator("#answer")).to_be_visible()


def test_results_clear_when_question_or_image_changes(page):
    results = page.locator("#results")
    upload_file(page, "first.png", create_png(10))
    wait_for_preview(page, 10)
    ask_question(page, "What?")
    expect_answer(page, "What? 10")
    expect(results.get_by_alt_text("Color key")).to_be_visible()
    for text in ("Grad-CAM shows", "The entity map shows", "map is blank", f"Entity map: {MARKUP}"):
        expect(results).to_contain_text(text)

    page.get_by_label("Question").press("Backspace")
    expect(results).to_be_hidden()
    page.get_by_role("button", name="Ask").click()
    expect_answer(page, "What 10")

    drop_file(page, "second.png", create_png(20))
    wait_for_preview(page, 20)
    expect(results).to_be_hidden()
    expect(page.locator("#preview")).to_contain_text("second.png")
    page.get_by_role("button", name="Ask").click()
    expect_answer(page, "What 20")

    page.get_by_role("button", name="Clear").click()
    expect(results).to_be_hidden()
    expect(page.locator("#preview img")).to_have_count(0)
    page.get_by_role("button", name="Ask").click()
    expect_answer(page, "No answer. No triple: What")
    expect(page.locator("#query textarea")).to_have_value(
        f"({MARKUP}, treatment, ?)\nNot considered: in a child"
    )
    expect(results.get_by_alt_text("Color key")).to_be_hidden()


def test_unreliable_answer_is_marked_in_view_on_narrow_screen(page):
    page.set_viewport_size({"width": 390, "height": 500})
    answer, flag_color = page.locator("#answer textarea"), "rgb(255, 241, 204)"
    drop_file(page, "flower.png", create_png(10))
    wait_for_preview(page, 10)
    ask_question(page, "A flower?")
    expect_answer(page, re.compile(r"^Unreliable\. The image is unlike .*surgery"))
    expect(answer).to_have_css("background-color", flag_color)
    expect(answer).to_be_in_viewport(ratio=0.9)
    ask_question(page, "What?")
    expect_answer(page, "What? 10")
    expect(answer).not_to_have_css("background-color", flag_color)


def test_frame_slider_follows_file(page):
    slider = page.get_by_role("slider")
    drop_file(page, "long.dcm", create_series(0, 0, 0, 255))
    wait_for_preview(page, 0)
    expect(slider).to_have_attribute("max", "3")
    ask_question(page, "What?")
    expect_answer(page, "What? 0")
    slider.press("End")
    wait_for_preview(page, 255)
    expect(page.locator("#results")).to_be_hidden()
    ask_question(page, "Now?")
    expect_answer(page, "Now? 255")

    drop_file(page, "short.dcm", create_series(0, 255))
    wait_for_preview(page, 0)
    expect(slider).to_have_attribute("max", "1")
    expect(slider).to_have_value("0")
    page.get_by_role("spinbutton").fill("99")
    wait_for_preview(page, 255)

    drop_file(page, "single.png", create_png(30))
    wait_for_preview(page, 30)
    expect(slider).to_be_hidden()
    ask_question(page, "What?")
    expect_answer(page, "What? 30")


def test_pending_answer_is_discarded_when_image_changes(page, server):
    pipeline = server[1]
    drop_file(page, "first.png", create_png(10))
    wait_for_preview(page, 10)
    pipeline.was_called.clear()
    pipeline.can_answer.clear()
    ask_question(page, "What?")
    assert pipeline.was_called.wait(timeout=30)
    drop_file(page, "second.png", create_png(20))
    wait_for_preview(page, 20)
    page.evaluate("""() => {
      window.answers = new Set();
      setInterval(() => {
        const answer = document.querySelector("#answer textarea");
        if (answer?.checkVisibility()) answers.add(answer.value);
      }, 10);
    }""")
    pipeline.can_answer.set()
    page.wait_for_timeout(1000)
    page.get_by_role("button", name="Ask").click()
    expect_answer(page, "What? 20")
    assert "What? 10" not in page.evaluate("[...answers]")


def test_errors_are_in_view_as_text_on_narrow_screen(page):
    page.set_viewport_size({"width": 390, "height": 500})
    alert = page.get_by_role("alert")
    expect(page.get_by_text(f"Model: {MARKUP}")).to_be_visible()
    drop_file(page, "notes.txt", b"not an image")
    expect(alert).to_contain_text("not an image in a known format")
    expect(alert).to_be_in_viewport(ratio=0.9)
    drop_file(page, "scan.png", create_png(10))
    wait_for_preview(page, 10)
    expect(alert).to_have_count(0)
    ask_question(page, MARKUP)
    expect(alert).to_have_text(f"Error. {MARKUP}")
    expect(alert).to_be_in_viewport(ratio=0.9)
    expect(page.locator("#results")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

"""The page of `kgvqa serve`, with a stub in place of the model."""

import os
import re
import socket
import time
from pathlib import Path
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
# Return the WCAG contrast ratio of each visible text against the nearest opaque background.
CONTRAST_SCRIPT = r"""() => {
  const parseColor = color => color.match(/[\d.]+/g).map(Number);
  const computeLuminance = color => [0.2126, 0.7152, 0.0722].reduce((sum, weight, index) => {
    const value = color[index] / 255;
    return sum + weight * (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  }, 0.05);
  const getBackground = element => {
    const color = parseColor(getComputedStyle(element).backgroundColor);
    return color[3] === 0 ? getBackground(element.parentElement) : color;
  };
  const ratios = {};
  for (const element of document.querySelectorAll("main :not([type=range])")) {
    const textNodes = [...element.childNodes].filter(node => node.nodeType === Node.TEXT_NODE);
    const text = element.value || textNodes.map(node => node.data).join("").trim();
    if (!text || !element.checkVisibility()) continue;
    const colors = [parseColor(getComputedStyle(element).color), getBackground(element)];
    const luminances = colors.map(computeLuminance);
    ratios[text] = Math.max(...luminances) / Math.min(...luminances);
  }
  return ratios;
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

    def explain(self, image, question):
        from pipeline.errors import InputError
        from pipeline.inference import Explanation
        from pipeline.postprocessing.predictor import Answer

        self.was_called.set()
        self.can_answer.wait(timeout=60)
        if question == MARKUP:
            raise InputError(question)
        if question == "A crash?":
            raise RuntimeError(question)
        answer = Answer(f"{question} {image.getpixel((0, 0))[0]}", 0.5)
        if question == "A flower?":
            answer = Answer("surgery", None, reason="The image is unlike the training data.")
        return Explanation(answer, np.zeros((2, 2)), image, [], MARKUP, np.ones((2, 2)), image)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        return server_socket.getsockname()[1]


@pytest.fixture(scope="module")
def server(browser):
    from pipeline.cli.page import launch_page

    with launch_page(pipeline := StubPipeline(), MARKUP, find_free_port()) as page:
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


def drop_paths(page, *paths):
    """Drop through the DevTools protocol, because a script cannot create a directory entry."""
    session = page.context.new_cdp_session(page)
    drag_data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": event_type, "x": 100, "y": 200, "data": drag_data})


def wait_until(page, predicate):
    """Poll through Playwright, which runs route handlers only during its own calls."""
    deadline = time.monotonic() + 30
    while not predicate():
        assert time.monotonic() < deadline
        page.wait_for_timeout(20)


def hold_upload(page, name, content):
    """Drop a file, and return the route of its upload, which is pending until `continue_` is called."""
    routes = []
    page.route("**/upload", lambda route: routes.append(route), times=1)
    drop_file(page, name, content)
    wait_until(page, lambda: routes)
    return routes[0]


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
    expect(page.locator("#preview img")).to_be_hidden()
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
    alert = page.locator("#error")
    expect(page.get_by_text(f"Model: {MARKUP}")).to_be_visible()
    drop_file(page, "notes.txt", b"not an image")
    expect(alert).to_contain_text("not an image in a known format")
    expect(alert).to_be_in_viewport(ratio=0.9)
    drop_file(page, "scan.png", create_png(10))
    wait_for_preview(page, 10)
    expect(alert).to_be_empty()
    ask_question(page, MARKUP)
    expect(alert).to_have_text(f"Error. {MARKUP}")
    expect(alert).to_be_in_viewport(ratio=0.9)
    expect(page.locator("#results")).to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_empty_image_box_opens_file_chooser(page):
    with page.expect_file_chooser() as chooser:
        page.locator("#preview").click()
    chooser.value.set_files({"name": "scan.png", "mimeType": "image/png", "buffer": create_png(10)})
    wait_for_preview(page, 10)


def test_question_waits_for_upload_in_progress(page):
    drop_file(page, "old.png", create_png(10))
    wait_for_preview(page, 10)
    upload = hold_upload(page, "new.png", create_png(20))
    expect(page.get_by_role("progressbar", name="Loading the image")).to_be_visible()
    expect(page.locator("#preview img")).to_be_hidden()
    ask_question(page, "What?")
    expect(page.locator("#status")).to_have_text("Waiting for the image…")
    upload.continue_()
    expect_answer(page, "What? 20")
    expect(page.locator("#image-progress")).to_be_hidden()


def test_last_drop_wins_over_slower_upload(page):
    upload = hold_upload(page, "slow.dcm", create_series(0, 255))
    drop_file(page, "fast.png", create_png(20))
    wait_for_preview(page, 20)
    with page.expect_request_finished(lambda request: request.url.endswith("/upload")):
        upload.continue_()
    ask_question(page, "What?")
    expect_answer(page, "What? 20")
    expect(page.locator("#preview")).to_contain_text("fast.png")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["study"], '"study" is a directory'),
        (["scan.png", "narrow.png"], "You dropped 2 items"),
        (["narrow.png"], "2 × 3000 pixels, which is too narrow"),
        (["large.dcm"], "larger than 512 MiB"),
    ],
)
def test_error_of_invalid_drop_stays_until_image_changes(page, tmp_path, names, message):
    (tmp_path / "study").mkdir()
    (tmp_path / "scan.png").write_bytes(create_png(10))
    Image.new("L", (2, 3000)).save(tmp_path / "narrow.png")
    with (tmp_path / "large.dcm").open("wb") as sparse_file:
        sparse_file.truncate(513 * 2**20)
    alert = page.locator("#error")
    drop_paths(page, *(tmp_path / name for name in names))
    expect(alert).to_contain_text(message)
    ask_question(page, "What?")
    expect(page.locator("#status")).to_be_empty()
    expect(alert).to_contain_text(message)
    expect(page.locator("#results")).to_be_hidden()
    drop_paths(page, tmp_path / "scan.png")
    wait_for_preview(page, 10)
    expect(alert).to_be_empty()


def test_error_of_expired_upload_stays_when_question_changes(page):
    drop_file(page, "expired.png", create_png(10))
    wait_for_preview(page, 10)
    next(Path(os.environ["GRADIO_TEMP_DIR"]).rglob("expired.png")).unlink()
    ask_question(page, "What?")
    expect(page.locator("#error")).to_contain_text("The upload has expired")
    page.get_by_label("Question").fill("Where?")
    expect(page.locator("#error")).to_contain_text("The upload has expired")


@pytest.mark.parametrize(("question", "message"), [(MARKUP, MARKUP), ("A crash?", "The request failed")])
def test_error_never_appears_under_newer_question(page, server, question, message):
    pipeline, alert = server[1], page.locator("#error")
    drop_file(page, "scan.png", create_png(10))
    ask_question(page, question)
    expect(alert).to_contain_text(message)

    pipeline.was_called.clear()
    pipeline.can_answer.clear()
    page.get_by_role("button", name="Ask").click()
    wait_until(page, pipeline.was_called.is_set)
    ask_question(page, "What?")
    expect(alert).to_be_empty()
    alert.evaluate("""alert => {
      window.errorChangeCount = 0;
      new MutationObserver(() => errorChangeCount++).observe(alert, { childList: true });
    }""")
    pipeline.can_answer.set()
    expect_answer(page, "What? 10")
    assert page.evaluate("errorChangeCount") == 0


@pytest.mark.parametrize("is_dark", [False, True])
def test_text_has_sufficient_contrast(page, is_dark):
    drop_file(page, "series.dcm", create_series(0, 255))
    ask_question(page, "What?")
    expect_answer(page, "What? 0")
    page.add_style_tag(content="* { transition: none !important }")
    page.evaluate("isDark => document.body.classList.toggle('dark', isDark)", is_dark)
    ratios = page.evaluate(CONTRAST_SCRIPT)
    assert {"Ask", "Clear", "Question", "Grad-CAM", "series.dcm", "Frame, from 0 to 1"} <= ratios.keys()
    assert {text: ratio for text, ratio in ratios.items() if ratio < 4.5} == {}


@pytest.mark.slow
def test_page_reloads_when_server_restarts_with_another_model(tab):
    from pipeline.cli.page import launch_page

    port = find_free_port()
    with launch_page(StubPipeline(), "first", port) as server:
        tab.goto(server.local_url)
        expect(tab.get_by_text("Model: first")).to_be_visible()
        upload_file(tab, "scan.png", create_png(10))
        wait_for_preview(tab, 10)
    expect(tab.locator("#error")).to_contain_text("The server is not responding")
    with launch_page(StubPipeline(), "second", port):
        expect(tab.get_by_text("Model: second")).to_be_visible()
        upload_file(tab, "scan.png", create_png(20))
        ask_question(tab, "What?")
        expect_answer(tab, "What? 20")
        expect(tab.locator("#error")).to_be_empty()

"""The Gradio page of `kgvqa serve`. static/page.js holds its state, and fires its requests."""

import os
import signal
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from html import escape
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from ..data.images.image_io import MAX_FILE_BYTES, count_frames, load_image
from ..errors import InputError
from ..inference import Explanation, VQAPipeline
from ..postprocessing.predictor import Answer
from ..reporting.citations import format_facts
from ..saliency.rendering import GRAD_CAM_DESCRIPTION, PANEL_SIZE, format_color_key
from .console import validate_utf8

try:
    import gradio as gr
except ImportError as error:
    raise InputError("`kgvqa serve` requires Gradio. Install it with: pip install gradio") from error

STATIC_DIRECTORY = Path(__file__).with_name("static")
UPLOAD_TTL_SECONDS = 3600
PREVIEW_SIZE = (1024, 1024)
NO_IMAGE_TEXT = "Without an image, the graph answers alone."
NO_FACTS_TEXT = "None: the network answered without the graph"
BLANK_MAP_TEXT = "The Grad-CAM map is blank: no region raises the network's score for this answer."
ENTITY_MAP_DESCRIPTION = (
    "The entity map shows where the subject of the first fact would most likely be. It has a peak even if "
    "the entity is absent."
)


def build_page(pipeline: VQAPipeline, model_name: str) -> gr.Blocks:
    """Build the page, with analytics disabled. Text is escaped, or shown in text boxes and labels."""

    def answer_question(file: str | None, question: str, frame: int, key: str = "") -> dict[Any, Any]:
        try:
            needs_image = file or not pipeline.has_graph_answers
            image = _decode_upload(_read_upload(file), frame) if needs_image else None
        except InputError as error:
            return {answer_reply: {"key": key, "image_error": str(error)}}
        try:
            validate_utf8(question or "", "The question")
            if image:
                explanation = pipeline.explain(image, question or "")
                answer, maps = explanation.answer, show_maps(explanation)
            else:
                answer = pipeline.ask(None, question or "")
                maps = dict.fromkeys(map_outputs, gr.update(value=None, visible=False))
        except InputError as error:
            return {answer_reply: {"key": key, "question_error": str(error)}}
        alternatives, is_flagged = ", ".join(map(str, answer.runners_up)), answer.confidence is None
        return maps | {
            answer_output: gr.update(value=_format_answer(answer), elem_classes=["flagged"] * is_flagged),
            confidence_output: "None" if is_flagged else f"{answer.confidence:.0%}",
            alternatives_output: gr.update(value=alternatives, visible=bool(alternatives)),
            query_output: gr.update(value=_format_query(answer), visible=answer.query is not None),
            facts_output: gr.update(
                value=_format_facts(answer), visible=pipeline.has_graph_answers and not answer.abstained
            ),
            answer_reply: {"key": key},
        }

    def show_maps(explanation: Explanation) -> dict[Any, Any]:
        node_names = ", ".join(name for name, _ in explanation.nodes)
        map_descriptions = [
            *([ENTITY_MAP_DESCRIPTION] if explanation.entity_picture else []),
            GRAD_CAM_DESCRIPTION,
            *([] if explanation.heat.any() else [BLANK_MAP_TEXT]),
        ]
        legend_html = format_color_key() + "".join(f"<p>{text}</p>" for text in map_descriptions)
        has_maps = not explanation.answer.abstained  # they would explain the network's withheld answer
        return {
            nodes_output: gr.update(value=node_names, visible=bool(node_names)),
            entity_output: gr.update(
                value=explanation.entity_picture,
                label=f"Entity map: {explanation.entity}",
                visible=explanation.entity_picture is not None,
            ),
            heatmap_output: gr.update(value=explanation.picture, visible=has_maps),
            legend: gr.update(value=legend_html, visible=has_maps),
        }

    create_image_output = partial(gr.Image, format="png", height=320, interactive=False, buttons=["download"])
    create_text_output = partial(gr.Textbox, interactive=False)
    with gr.Blocks(
        title="kgvqa", analytics_enabled=False, delete_cache=(UPLOAD_TTL_SECONDS, UPLOAD_TTL_SECONDS)
    ) as page:
        gr.HTML(
            f"<h1>kgvqa</h1><p>Model: {escape(model_name)}. "
            "For research only. This is not a medical device.</p>"
        )
        with gr.Row():
            with gr.Column(scale=2):
                picker = gr.HTML(_read_static("image_picker.html"), js_on_load=_read_static("page.js"))
                question_input = gr.Textbox(
                    label="Question",
                    info=NO_IMAGE_TEXT if pipeline.has_graph_answers else None,
                    elem_id="question",
                )
                submit_button = gr.Button("Ask", variant="primary")
                gr.HTML('<p id="status" role="status"></p><p id="error" role="alert"></p>')
            with gr.Column(scale=3, elem_id="output"), gr.Column(visible=False, elem_id="results") as results:
                with gr.Row():
                    answer_output = create_text_output(
                        label="Answer", scale=2, min_width=240, elem_id="answer"
                    )
                    confidence_output = create_text_output(label="Confidence", scale=1)
                query_output = create_text_output(label="Read as", visible=False, elem_id="query")
                facts_output = create_text_output(label="Facts", visible=pipeline.has_graph_answers)
                with gr.Row():
                    entity_output = create_image_output(label="Entity map", visible=False, min_width=240)
                    heatmap_output = create_image_output(label="Grad-CAM", min_width=240)
                legend = gr.HTML()
                alternatives_output = create_text_output(label="Runners-up")
                nodes_output = create_text_output(label="Graph nodes", visible=False)

        map_outputs = (nodes_output, entity_output, heatmap_output, legend)
        # page.js supplies these inputs, and reads these replies.
        file_input, key_input = gr.File(visible=False), gr.Textbox("", visible=False)
        frame_input = gr.Number(0, precision=0, visible=False)
        preview_reply, answer_reply = gr.JSON(visible=False), gr.JSON(visible=False)
        # With "always_last", a listener has one request in flight, so its replies arrive in order.
        request_options: dict[str, Any] = {"trigger_mode": "always_last", "show_progress": "hidden"}

        preview_request = picker.preview(
            _render_preview,
            inputs=[file_input, frame_input, key_input],
            outputs=preview_reply,
            js="pageController.getPreviewInputs",
            api_visibility="private",
            **request_options,
        )
        preview_request.success(None, preview_reply, js="pageController.receivePreview")
        preview_request.failure(None, js="pageController.failPreview")

        gr.on([submit_button.click, question_input.submit], None, js="pageController.submitQuestion")
        ask_request = picker.ask(
            answer_question,
            inputs=[file_input, question_input, frame_input, key_input],
            outputs=[
                answer_output, confidence_output, alternatives_output, nodes_output, facts_output,
                query_output, entity_output, heatmap_output, legend, answer_reply,
            ],
            js="pageController.getAskInputs",
            api_name="ask",
            **request_options,
        )  # fmt: skip
        answer_received = ask_request.success(None, answer_reply, results, js="pageController.receiveAnswer")
        answer_received.then(None, js="pageController.scrollToAnswer")
        ask_request.failure(None, outputs=results, js="pageController.failAnswer")
        picker.invalidate(None, outputs=results, js="() => ({ __type__: 'update', visible: false })")
    return page


@contextmanager
def launch_page(pipeline: VQAPipeline, model_name: str, port: int) -> Iterator[gr.Blocks]:
    """Serve the page on 127.0.0.1 from a background thread, and delete all uploads and heatmaps on exit.

    They are stored in a new directory that only the user can read, inside GRADIO_TEMP_DIR if that is set.
    """
    head = f"<style>{_read_static('page.css')}</style>"  # Gradio's `css` option drops @supports rules
    with _create_upload_directory():
        page = build_page(pipeline, model_name)
        try:
            page.launch(
                server_name="127.0.0.1", server_port=port, share=False, theme=_create_theme(), head=head,
                max_file_size=MAX_FILE_BYTES, run_history=False, footer_links=[], prevent_thread_lock=True,
                quiet=True,
            )  # fmt: skip
        except OSError as error:
            raise InputError(f"Port {port} is in use. Choose another with --port.") from error
        try:
            yield page
        finally:
            page.close(verbose=False)


def serve_page(
    model_directory: Path,
    port: int,
    triples_path: Path | None = None,
    name: str | None = None,
    **options: Any,
) -> None:
    """Serve the page until SIGINT, SIGTERM or SIGHUP."""
    pipeline = VQAPipeline(model_directory, triples=triples_path, **options)
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # nohup ignores SIGHUP
            signal.signal(signal_number, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        launch_page(pipeline, name or model_directory.resolve().name, port) as page,
    ):
        print(f"Serving {page.local_url} until you press Ctrl-C.", flush=True)
        while True:
            time.sleep(1)


@contextmanager
def _create_upload_directory() -> Iterator[None]:
    """Set GRADIO_TEMP_DIR to a temporary directory. Gradio's cleanup requires a graceful shutdown."""
    parent_directory = os.environ.get("GRADIO_TEMP_DIR", "")
    Path(parent_directory).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="kgvqa-uploads-", dir=parent_directory or None) as directory:
        os.environ["GRADIO_TEMP_DIR"] = directory
        try:
            yield
        finally:
            os.environ["GRADIO_TEMP_DIR"] = parent_directory


def _read_static(name: str) -> str:
    return (STATIC_DIRECTORY / name).read_text(encoding="utf-8")


def _create_theme() -> gr.Theme:
    """Use local fonts, where the default theme fetches Google's, and colors with a contrast of 4.5:1."""
    return gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]).set(
        body_text_color_subdued="*neutral_600",
        block_label_text_color="*neutral_700",
        block_title_text_color="*neutral_700",
        button_primary_background_fill="*primary_600",
        button_primary_background_fill_hover="*primary_700",
    )


def _render_preview(file: str | None, frame: int, key: str) -> dict[str, Any]:
    """Return the reply for `receivePreview` in page.js, with the frame as a data URL."""
    reply = {"key": key, "frame": frame}
    try:
        content = _read_upload(file)
        frame_count, image = count_frames(content), _decode_upload(content, frame)
    except InputError as error:
        return reply | {"image_error": str(error)}
    image.thumbnail(PREVIEW_SIZE)
    buffer = BytesIO()
    image.save(buffer, "PNG")
    url = f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"
    return reply | {"frame_count": frame_count, "url": url}


def _decode_upload(content: bytes, frame: int) -> Image.Image:
    """Reject an image whose preview and maps would show only as a line."""
    image = load_image(content, frame)
    if max(image.size) > PANEL_SIZE * min(image.size):
        raise InputError(
            f"The image is {image.width} × {image.height} pixels, which is too narrow to show. Its longer "
            f"side may be at most {PANEL_SIZE} times its shorter side."
        )
    return image


def _read_upload(file: str | None) -> bytes:
    if not file:
        raise InputError("Upload an image first.")
    try:
        return Path(file).read_bytes()
    except FileNotFoundError:
        raise InputError("The upload has expired and was deleted. Upload the image again.") from None


def _format_answer(answer: Answer) -> str:
    """Start with any warning, so that it is read before the answer."""
    if answer.abstained:
        return f"No answer. {answer.reason}"
    if answer.confidence is None:
        return f'Unreliable. {answer.reason} The network\'s output is "{answer.answer}".'
    return answer.answer


def _format_query(answer: Answer) -> str:
    if not (query := answer.query):
        return ""
    return str(query) + f"\nNot considered: {'; '.join(query.not_considered)}" * bool(query.not_considered)


def _format_facts(answer: Answer) -> str:
    text = format_facts(fact._asdict() for fact in answer.facts) or NO_FACTS_TEXT
    return text + f"\nShowing {len(answer.facts):,} of {answer.total:,} facts." * (
        answer.total > len(answer.facts)
    )

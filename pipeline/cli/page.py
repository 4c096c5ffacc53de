"""The Gradio page of `kgvqa serve`."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..data.images.image_io import MAX_FILE_BYTES, count_frames, load_image
from ..errors import InputError
from ..inference import Explanation, VQAPipeline
from ..postprocessing.predictor import Answer
from ..reporting.citations import format_facts
from ..saliency.rendering import GRAD_CAM_DESCRIPTION, format_color_key
from .console import validate_utf8

try:
    import gradio as gr
except ImportError as error:
    raise InputError("`kgvqa serve` requires Gradio. Install it with: pip install gradio") from error

UPLOAD_TTL_SECONDS = 3600
PREVIEW_SIZE = (1024, 1024)
NO_IMAGE_TEXT = "Without an image, the graph answers alone."
NO_FACTS_TEXT = "None: the network answered without the graph"
BLANK_MAP_TEXT = "The Grad-CAM map is blank: no region raises the network's score for this answer."
ENTITY_MAP_DESCRIPTION = (
    "The entity map shows where the subject of the first fact would most likely be. It has a peak even if "
    "the entity is absent."
)

# This goes in the head, because Gradio's `css` option drops @supports rules.
STYLE = """<style>
.html-container { padding: 0 !important }
#preview { border: 1px dashed #8a94a0 !important }
#error p { padding: .7rem 1rem; border: 2px solid #b3261e; border-radius: 6px; background: #fdecea }
#error p, #error b { color: #8c1d18; overflow-wrap: anywhere }
#answer textarea { font-weight: 700 }
#answer.flagged textarea { color: #6b3f00; background: #fff1cc; border: 2px solid #9a6200; font-weight: 400 }
@supports (field-sizing: content) { #results textarea { field-sizing: content; height: auto !important } }
#output:not(:has(#answer))::before {
  content: "The answer and its maps appear here."; padding: 2rem 1rem; text-align: center;
  color: var(--body-text-color); background: var(--background-fill-secondary);
}
.color-key { display: flex; gap: .5rem; align-items: center; margin-bottom: .5rem }
.color-key img { margin: 0 !important }
</style>"""
# Gradio's own drop areas accept no file once they are filled, so a drop anywhere goes to the upload button.
DROP_SCRIPT = """<script>
addEventListener("dragover", event => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener("drop", event => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  const input = document.querySelector("#file-controls input[type=file]");
  input.files = event.dataTransfer.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
});
</script>"""
# The slider's number field may be empty or out of range until it loses focus.
FRAME_EXPRESSION = 'Math.max(0, Math.min(frame, document.querySelector("input[type=range]")?.max ?? 0))'
# A request carries a key of its inputs, which the server returns with the answer. The browser shows the
# results only while that key matches the current inputs, so a late answer to previous inputs stays hidden.
INPUT_KEY_EXPRESSION = "JSON.stringify([file?.path, question, frame])"
ADD_KEY_SCRIPT = f"(file, question, frame) => [file, question, {FRAME_EXPRESSION}, {INPUT_KEY_EXPRESSION}]"
SYNC_RESULTS_SCRIPT = f"""(file, question, frame, key) => {{
  const visible = key === {INPUT_KEY_EXPRESSION};
  return [{{ __type__: "update", visible }}, visible ? key : ""];
}}"""
RESET_IMAGE_SCRIPT = "() => [null, { __type__: 'update', value: 0, visible: false }]"
SCROLL_SCRIPT = """() => requestAnimationFrame(
  () => document.querySelector("#error [role=alert], #answer")?.scrollIntoView({ block: "nearest" })
)"""


def build_page(pipeline: VQAPipeline, model_name: str) -> gr.Blocks:
    """Build the page, with analytics disabled. Text is escaped, or shown in text boxes and labels."""

    def show_image(file: str | None, frame: int) -> dict[Any, Any]:
        if not file:
            return {preview: gr.update(value=None, label="No image")}
        try:
            content = _read_upload(file)
            frame_count, image = count_frames(content), load_image(content, frame)
        except InputError as error:
            return {preview: gr.update(value=None, label=Path(file).name), error_output: _format_error(error)}
        image.thumbnail(PREVIEW_SIZE)
        return {
            preview: gr.update(value=image, label=Path(file).name),
            frame_input: gr.update(maximum=max(frame_count - 1, 1), visible=frame_count > 1),
        }

    def answer_question(file: str | None, question: str, frame: int, input_key: str = "") -> dict[Any, Any]:
        try:
            validate_utf8(question or "", "The question")
            if file or not pipeline.has_graph_answers:
                explanation = pipeline.explain(_read_upload(file), question or "", frame)
                answer, maps = explanation.answer, show_maps(explanation)
            else:
                answer = pipeline.ask(None, question or "")
                maps = dict.fromkeys(map_outputs, gr.update(value=None, visible=False))
        except InputError as error:
            return {key_output: "", error_output: _format_error(error)}
        alternatives, is_flagged = ", ".join(map(str, answer.runners_up)), answer.confidence is None
        return maps | {
            answer_output: gr.update(value=_format_answer(answer), elem_classes=["flagged"] * is_flagged),
            confidence_output: "None" if is_flagged else f"{answer.confidence:.0%}",
            alternatives_output: gr.update(value=alternatives, visible=bool(alternatives)),
            query_output: gr.update(value=_format_query(answer), visible=answer.query is not None),
            facts_output: gr.update(
                value=_format_facts(answer), visible=pipeline.has_graph_answers and not answer.abstained
            ),
            error_output: "",
            key_output: input_key,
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
                preview = create_image_output(label="No image", buttons=[], elem_id="preview")
                frame_input = gr.Slider(
                    0, 1, 0, step=1, precision=0, label="Frame, counted from 0", visible=False, buttons=[]
                )
                with gr.Row(elem_id="file-controls"):
                    file_input = gr.UploadButton("Choose an image", size="md", scale=3)
                    clear_button = gr.Button("Clear", size="md", scale=1, min_width=70)
                gr.HTML("<small>Or drop a JPEG, PNG, TIFF or DICOM file anywhere on the page.</small>")
                question_input = gr.Textbox(
                    label="Question", info=NO_IMAGE_TEXT if pipeline.has_graph_answers else None
                )
                submit_button = gr.Button("Ask", variant="primary")
                error_output = gr.HTML(elem_id="error")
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
        key_output = gr.Textbox("", visible=False)
        inputs = [file_input, question_input, frame_input, key_output]
        sync_results: dict[str, Any] = {
            "inputs": inputs,
            "outputs": [results, key_output],
            "js": SYNC_RESULTS_SCRIPT,
        }
        gr.on(
            [submit_button.click, question_input.submit],
            answer_question,
            inputs=inputs,
            outputs=[
                answer_output, confidence_output, alternatives_output, nodes_output, facts_output,
                query_output, entity_output, heatmap_output, legend, error_output, key_output,
            ],
            js=ADD_KEY_SCRIPT,
            trigger_mode="always_last",
            show_progress_on=question_input,
            api_name="ask",
        ).then(None, **sync_results).then(None, js=SCROLL_SCRIPT)  # fmt: skip
        file_cleared = clear_button.click(None, outputs=file_input, js="() => null")
        file_changes = (file_input.upload, file_cleared.then)
        for add_listener in (*file_changes, question_input.change, frame_input.change):
            add_listener(None, **sync_results)
            add_listener(None, outputs=error_output, js="() => ''")
        image_resets = [
            add_listener(None, outputs=[preview, frame_input], js=RESET_IMAGE_SCRIPT).then
            for add_listener in file_changes
        ]
        # Calls of one function share a queue, so the last preview is that of the last change.
        for add_listener in (*image_resets, frame_input.change):
            add_listener(
                show_image,
                inputs=[file_input, frame_input],
                outputs=[preview, frame_input, error_output],
                js=f"(file, frame) => [file, {FRAME_EXPRESSION}]",
                trigger_mode="always_last",
                show_progress_on=preview,
                api_visibility="private",
            ).then(None, js=SCROLL_SCRIPT)
    return page


@contextmanager
def launch_page(pipeline: VQAPipeline, model_name: str, port: int) -> Iterator[gr.Blocks]:
    """Serve the page on 127.0.0.1 from a background thread, and delete all uploads and heatmaps on exit.

    They are stored in a new directory that only the user can read, inside GRADIO_TEMP_DIR if that is set.
    """
    # The default theme would fetch its fonts from Google.
    theme = gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"])
    with _create_upload_directory():
        page = build_page(pipeline, model_name)
        try:
            page.launch(
                server_name="127.0.0.1", server_port=port, share=False, theme=theme,
                head=STYLE + DROP_SCRIPT, max_file_size=MAX_FILE_BYTES, run_history=False, footer_links=[],
                prevent_thread_lock=True, quiet=True,
            )  # fmt: skip
        except OSError as error:
            raise InputError(f"Port {port} is in use. Choose another with --port.") from error
        try:
            yield page
        finally:
            page.close(verbose=False)


def serve_page(model_directory: Path, port: int, triples_path: Path | None = None, **options: Any) -> None:
    """Serve the page until SIGINT, SIGTERM or SIGHUP."""
    pipeline = VQAPipeline(model_directory, triples=triples_path, **options)
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # nohup ignores SIGHUP
            signal.signal(signal_number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), launch_page(pipeline, model_directory.resolve().name, port) as page:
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


def _format_error(error: InputError) -> str:
    return f'<p role="alert"><b>Error.</b> {escape(str(error))}</p>'

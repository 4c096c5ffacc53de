// The page's state. This is the `js_on_load` of image_picker.html, so Gradio defines `trigger`, which fires
// the listeners in page.py. They call `window.pageController`.
//
// Each request carries a key, which the server returns in its reply. A reply with a stale key is discarded.

const API_URL = "gradio_api";
const POLL_INTERVAL_MILLISECONDS = 2000;
const OFFLINE_MESSAGE = "The server is not responding. Run kgvqa serve again, and this page will reload.";
const FAILURE_MESSAGE = "The request failed. The terminal of kgvqa serve shows the cause.";

const getElement = selector => document.querySelector(selector);
const fileInput = getElement("#file-controls input");
const frameInputs = [getElement("#frame-slider"), getElement("#frame-number")];

let keyCount = 0;
const createKey = () => String(++keyCount);

// `image` is replaced for each file, and `question` whenever the file, the frame or the text changes.
let image = createImage();
let question = createQuestion();
let isOffline = false;
const sentKeys = { preview: "", ask: "" };

function createImage(name = "No image", error = "") {
  const phase = "idle"; // or "uploading", or "decoding"
  return { key: createKey(), name, error, phase, progress: 0, file: null, url: "", frame: 0, frameCount: 1 };
}

function createQuestion() {
  const phase = "idle"; // or "waiting" for the image, or "answering"
  return { key: createKey(), error: "", phase };
}

function render() {
  const picture = getElement("#preview img");
  picture.hidden = !image.url;
  if (!image.url) picture.removeAttribute("src");
  else if (picture.src !== image.url) picture.src = image.url;
  getElement("#file-name").textContent = image.name;

  const progressBar = getElement("#image-progress progress");
  getElement("#image-progress").hidden = image.phase === "idle";
  getElement("#image-progress span").textContent = image.phase === "uploading" ? "Uploading…" : "Decoding…";
  if (image.phase === "uploading") progressBar.value = image.progress;
  else progressBar.removeAttribute("value");

  getElement("#frame-controls").hidden = image.frameCount < 2;
  getElement("#frame-controls label").textContent = `Frame, from 0 to ${image.frameCount - 1}`;
  for (const input of frameInputs) input.max = image.frameCount - 1;

  const statusTexts = { idle: "", waiting: "Waiting for the image…", answering: "Answering…" };
  setMessage("#status", statusTexts[question.phase]);
  const error = isOffline ? OFFLINE_MESSAGE : image.error || question.error;
  setMessage("#error", error && `Error. ${error}`);
}

/** Scroll to a message when it changes. Rewriting the same text would make a screen reader repeat it. */
function setMessage(selector, text) {
  if (getElement(selector).textContent === text) return;
  getElement(selector).textContent = text;
  if (text) scrollToElement(selector);
}

function scrollToElement(selector) {
  requestAnimationFrame(() => getElement(selector)?.scrollIntoView({ block: "nearest" }));
}

function resetQuestion() {
  question = createQuestion();
  trigger("invalidate");
  render();
}

function resetImage(name, error) {
  image = createImage(name, error);
  for (const input of frameInputs) input.value = 0;
  resetQuestion();
}

/** Upload `file`. A superseded upload runs to its end, because Gradio keeps the partial file of an aborted one. */
function selectFile(file) {
  const maxBytes = window.gradio_config.max_file_size;
  if (file.size > maxBytes) {
    return resetImage(file.name, `The file is larger than ${maxBytes / 2 ** 20} MiB. Export a single frame.`);
  }
  resetImage(file.name);
  const selection = image;
  const request = new XMLHttpRequest(); // `fetch` reports no upload progress
  request.upload.onprogress = ({ loaded, total }) => {
    selection.progress = loaded / total;
    render();
  };
  request.onloadend = () => {
    if (selection !== image) return;
    if (request.status !== 200) return resetImage(file.name, "The upload failed. Choose the file again.");
    image.file = { path: JSON.parse(request.response)[0], meta: { _type: "gradio.FileData" } };
    requestPreview();
  };
  const body = new FormData();
  body.append("files", file);
  request.open("POST", `${API_URL}/upload`);
  request.send(body);
  image.phase = "uploading";
  render();
}

function selectDroppedFile({ files, items }) {
  const isDirectory = [...items].some(item => item.webkitGetAsEntry()?.isDirectory);
  if (files.length > 1) resetImage(undefined, `You dropped ${files.length} items. Drop one image file at a time.`);
  else if (isDirectory) resetImage(undefined, `"${files[0].name}" is a directory. Drop one image file from it.`);
  else selectFile(files[0]);
}

/** The number field may be empty or out of range while it is edited, so `source` keeps its value. */
function selectFrame(source) {
  image.frame = Math.max(0, Math.min(Math.trunc(source.value), image.frameCount - 1));
  for (const input of frameInputs) if (input !== source) input.value = image.frame;
  resetQuestion();
  requestPreview();
}

function requestPreview() {
  Object.assign(image, { phase: "decoding", error: "" });
  trigger("preview");
  render();
}

function receivePreview(reply) {
  if (reply?.key !== image.key || !image.file) return;
  image.url = reply.url ?? "";
  image.frameCount = reply.frame_count ?? image.frameCount;
  if (reply.frame === image.frame) {
    Object.assign(image, { phase: "idle", error: reply.image_error ?? "" });
    if (question.phase === "waiting") submitQuestion();
  }
  render();
}

async function submitQuestion() {
  const submission = question;
  Object.assign(submission, { phase: image.phase === "idle" ? "answering" : "waiting", error: "" });
  render();
  if (submission.phase === "waiting") return;
  const canAsk = !image.error && (await checkServer());
  if (submission !== question) return;
  if (canAsk) return trigger("ask");
  question.phase = "idle";
  render();
  scrollToElement("#error");
}

/** Return Gradio's update for the column of results. */
function receiveAnswer(reply) {
  const isCurrent = reply?.key === question.key;
  if (isCurrent) {
    Object.assign(question, { phase: "idle", error: reply.question_error ?? "" });
    image.error = reply.image_error ?? "";
    render();
  }
  return { __type__: "update", visible: isCurrent && !question.error && !image.error };
}

/** Return whether the server that sent this page is running. Another one may have another model, so reload. */
async function checkServer() {
  const appId = await fetch(`${API_URL}/app_id`, { cache: "no-store" })
    .then(async response => (await response.json()).app_id)
    .catch(() => undefined);
  const isSameServer = appId === window.gradio_config.app_id;
  isOffline = appId === undefined;
  if (!isOffline && !isSameServer) location.reload();
  render();
  return isSameServer;
}

function pollServer() {
  setTimeout(() => checkServer().finally(pollServer), POLL_INTERVAL_MILLISECONDS);
}

window.pageController = {
  submitQuestion: () => void submitQuestion(),
  getPreviewInputs: () => [image.file, image.frame, (sentKeys.preview = image.key)],
  getAskInputs: (file, text) => [image.file, text, image.frame, (sentKeys.ask = question.key)],
  receivePreview,
  receiveAnswer,
  failPreview: () => receivePreview({ key: sentKeys.preview, frame: image.frame, image_error: FAILURE_MESSAGE }),
  failAnswer: () => receiveAnswer({ key: sentKeys.ask, question_error: FAILURE_MESSAGE }),
  scrollToAnswer: () => scrollToElement("#answer"),
};

for (const selector of ["#preview", "#choose"]) getElement(selector).onclick = () => fileInput.click();
getElement("#clear").onclick = () => resetImage();
fileInput.onchange = () => {
  selectFile(fileInput.files[0]);
  fileInput.value = ""; // so that choosing the same file again fires `change`
};
for (const input of frameInputs) {
  input.oninput = () => selectFrame(input);
  input.onchange = () => (input.value = image.frame);
}
addEventListener("input", ({ target }) => target.closest("#question") && resetQuestion());
addEventListener("dragover", event => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener("drop", event => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  selectDroppedFile(event.dataTransfer);
});
pollServer();

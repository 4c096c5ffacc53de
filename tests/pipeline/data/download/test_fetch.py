import io
import json
import random
import zlib
from collections import Counter
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import urlsplit
from zipfile import ZipFile

import pytest
from PIL import Image

from pipeline.data.datasets.captions import CaptionSource, read_captions
from pipeline.data.datasets.discovery import discover_datasets
from pipeline.data.datasets.questions import QuestionSource, read_questions
from pipeline.data.download.catalog import CATALOG
from pipeline.data.download.fetch import download_datasets
from pipeline.data.download.transfer import CHUNK_BYTES
from pipeline.errors import InputError


def create_zip(members):
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def create_remote_files():
    """Map the last segment of each catalog URL to content in the publisher's format."""
    buffer = io.BytesIO()
    Image.linear_gradient("L").save(buffer, "JPEG")
    jpeg, question_fields = (
        buffer.getvalue(),
        {"question": "Is it?", "answer": "Yes", "answer_type": "CLOSED"},
    )
    files = {
        "6qdas": json.dumps(
            [{"qid": 1, "image_name": "synpic1.jpg", "phrase_type": "para", **question_fields}]
        ),
        "5b21453986d8510011c277bc": create_zip({"synpic1.jpg": jpeg}),
        "imgs.zip": create_zip(
            {f"imgs/xmlab{i}/source.jpg": jpeg for i in range(3)} | {"__MACOSX/._imgs": ""}
        ),
        "KG.zip": create_zip({"KG/en_organ.csv": "organ#attribute#value\n"}),
        "license_information.csv": "ID,PMCID,Attribution,Link\n",
        **dict.fromkeys(["doid.obo", "hp.obo", "symp.obo", "basic.obo"], "format-version: 1.2\n"),
    }
    for i, split in enumerate(["train", "validation", "test"]):
        row = {"qid": i, "img_name": f"xmlab{i}/source.jpg", "q_lang": "en", **question_fields}
        files[f"{split}.json"] = json.dumps([row])
    for split in ["train", "valid", "test"]:
        files[f"{split}_captions.csv"] = f"ID,Caption\n{split}_1,A scan in {split}.\n"
        files[f"{split}_images.zip"] = create_zip({f"{split}/{split}_1.jpg": jpeg + split.encode()})
    return {name: body.encode() if isinstance(body, str) else body for name, body in files.items()}


class FileRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = urlsplit(self.path).path.strip("/").rpartition("/")[2]
        self.server.request_counts[name] += 1
        self.server.request_headers.append(self.headers)
        if not self.headers["User-Agent"].startswith("kgvqa/"):
            self.send_error(403)
        elif name not in self.server.files:
            self.send_error(404)
        elif retry_after := self.server.retry_after.pop(name, None):
            self.send_response(429)
            self.send_header("Retry-After", retry_after)
            self.end_headers()
        else:
            self.send_file(name, self.server.files[name])

    def send_file(self, name, body):
        has_range = "Range" in self.headers and self.server.accepts_ranges
        offset = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if has_range else 0
        self.send_response(206 if has_range else 200)
        self.send_header("Content-Length", str(len(body) - offset))
        self.send_header("ETag", f'"{zlib.crc32(body)}"')
        self.end_headers()
        is_truncated = self.server.request_counts[name] <= self.server.truncation_counts[name]
        self.wfile.write(body[offset : offset + CHUNK_BYTES + 5] if is_truncated else body[offset:])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Start a loopback server, and redirect every catalog URL to it."""
    with HTTPServer(("127.0.0.1", 0), FileRequestHandler) as server:
        server.files, server.request_counts, server.truncation_counts = (
            create_remote_files(),
            Counter(),
            Counter(),
        )
        origin = {"scheme": "http", "netloc": f"127.0.0.1:{server.server_port}"}
        for name, entry in CATALOG.items():
            files = [
                replace(file, url=urlsplit(file.url)._replace(**origin).geturl()) for file in entry.files
            ]
            monkeypatch.setitem(CATALOG, name, replace(entry, files=tuple(files)))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        server.request_headers, server.retry_after, server.delays, server.accepts_ranges = [], {}, [], True
        monkeypatch.setattr("pipeline.data.download.transfer.time.sleep", server.delays.append)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_downloaded_datasets_are_discovered_and_read(tmp_path):
    download_datasets(["vqa_rad", "slake", "rocov2", "ontologies"], tmp_path)

    sources = discover_datasets(tmp_path)
    assert sources.terminology == {"format": "obo", "path": str(tmp_path / "ontologies")}
    for name, image_count in [("vqa_rad", 1), ("slake", 3)]:
        assert (
            read_questions(QuestionSource(**sources.datasets[name])).images["digest"].count() == image_count
        )
    assert read_captions(CaptionSource(**sources.captions["rocov2"])).images["digest"].count() == 3
    assert (tmp_path / "slake/KG/en_organ.csv").is_file()
    assert [*tmp_path.rglob("*.zip"), *tmp_path.rglob(".*"), *tmp_path.rglob("tmp*")] == []


def generate_large_file(seed):
    return random.Random(seed).randbytes(8 * CHUNK_BYTES)


@pytest.mark.parametrize(("accepts_ranges", "drop_count"), [(True, 6), (False, 2)])
def test_dropped_connection_resumes(tmp_path, server, accepts_ranges, drop_count):
    server.files["hp.obo"], server.truncation_counts["hp.obo"] = generate_large_file(0), drop_count
    server.accepts_ranges = accepts_ranges
    download_datasets(["ontologies"], tmp_path)
    assert (tmp_path / "ontologies/hp.obo").read_bytes() == server.files["hp.obo"]
    assert server.request_counts["hp.obo"] == drop_count + 1


@pytest.mark.parametrize("new_seed", [0, 1], ids=["unchanged", "changed on the server"])
def test_next_command_resumes_partial_file(tmp_path, server, new_seed):
    server.files["doid.obo"], server.truncation_counts["doid.obo"] = generate_large_file(0), 4
    server.accepts_ranges = False
    with pytest.raises(InputError, match=r"doid\.obo: the download failed \(ChunkedEncodingError\)"):
        download_datasets(["ontologies"], tmp_path)

    server.files["doid.obo"], server.accepts_ranges = generate_large_file(new_seed), True
    server.request_headers.clear()
    download_datasets(["ontologies"], tmp_path)
    assert server.request_headers[0]["Range"].startswith("bytes=655")
    assert server.request_counts["doid.obo"] == 5 + new_seed
    assert (tmp_path / "ontologies/doid.obo").read_bytes() == server.files["doid.obo"]


def test_retry_after_sets_delay_or_stops_download(tmp_path, server):
    server.retry_after = {"hp.obo": "37", "symp.obo": "soon", "train.json": "7200"}
    with pytest.raises(InputError, match="HTTP 429, with a Retry-After of 120 minutes"):
        download_datasets(["ontologies", "slake"], tmp_path)
    assert server.delays == [37, 2]


def test_failed_dataset_does_not_stop_next_dataset(tmp_path, server):
    del server.files["KG.zip"]
    with pytest.raises(InputError, match=r"^slake: .*KG\.zip"):
        download_datasets(["slake", "ontologies"], tmp_path)
    assert (tmp_path / "ontologies/hp.obo").is_file()


def test_retry_downloads_only_missing_files(tmp_path, server):
    images = server.files.pop("imgs.zip")
    with pytest.raises(InputError, match=r"imgs\.zip: the download failed \(HTTP 404\)"):
        download_datasets(["slake"], tmp_path)
    assert not (tmp_path / "slake").exists()
    assert discover_datasets(tmp_path).datasets == {}

    server.files["imgs.zip"] = images
    download_datasets(["slake"], tmp_path)
    assert (tmp_path / "slake/imgs/xmlab0/source.jpg").is_file()
    assert server.request_counts["train.json"] == server.request_counts["KG.zip"] == 1


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        (b"<html>Busy</html>", "not a valid zip archive"),
        (create_zip({}), "the archive is empty"),
        (create_zip({"a.csv": "", "../../../outside.csv": ""}), "resolves outside the output directory"),
    ],
    ids=["web page", "empty", "path outside the directory"],
)
def test_invalid_archive_is_rejected_and_deleted(tmp_path, server, body, expected_message):
    server.files["KG.zip"] = body
    with pytest.raises(InputError, match=rf"KG\.zip: .*{expected_message}"):
        download_datasets(["slake"], tmp_path / "data")
    assert {path.suffix for path in tmp_path.rglob("*") if path.is_file()} == {".json"}


def test_existing_directory_is_not_modified(tmp_path, server, capsys):
    (tmp_path / "slake").mkdir()
    (tmp_path / "slake/train.json").write_text("existing")
    download_datasets(["slake"], tmp_path)
    assert [path.read_text() for path in (tmp_path / "slake").iterdir()] == ["existing"]
    assert not server.request_counts
    assert "already exists" in capsys.readouterr().out


def test_licenses_and_manual_instructions_are_printed(tmp_path, capsys):
    download_datasets(["umls", "medicat", "ovqa", "rocov2"], tmp_path)
    output = capsys.readouterr().out
    assert output.count("License:") == 4
    assert "CC BY-NC 4.0" in output
    assert "uts.nlm.nih.gov" in output
    assert [path.name for path in tmp_path.iterdir()] == ["rocov2"]


def test_unknown_name_fails_before_download(tmp_path, server):
    with pytest.raises(InputError, match=r'unknown dataset "slak"\. Choose from vqa_rad, slake'):
        download_datasets(["ontologies", "slak"], tmp_path)
    assert not server.request_counts


def test_unwritable_output_directory_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="file/slake: cannot be written"):
        download_datasets(["slake"], tmp_path / "file")

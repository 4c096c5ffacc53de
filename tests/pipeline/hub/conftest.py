"""A Hub on 127.0.0.1, which implements the endpoints that a download uses."""

import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

ROUTES = (
    r"/api/models/(?P<name>[^/]+/[^/]+)/tree/(?P<revision>[^/]+)",
    r"/(?P<name>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<file>.+)",
)


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(path := unquote(urlsplit(self.path).path))
        match = next(filter(None, (re.fullmatch(route, path) for route in ROUTES)), None)
        if not match or match["name"] not in self.server.repositories:
            return self.send_content(401, {"X-Error-Code": "RepoNotFound"})
        if not (snapshot := self.server.repositories[match["name"]].get(match["revision"])):
            return self.send_content(404, {"X-Error-Code": "RevisionNotFound"})
        commit, files = snapshot
        if "file" not in match.groupdict():
            tree = [
                {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                for name, content in files.items()
            ]
            return self.send_content(200, {}, json.dumps(tree).encode())
        if (content := files.get(match["file"])) is None:
            return self.send_content(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha1(content).hexdigest()}
        return self.send_content(200, headers, content)

    do_HEAD = do_GET

    def send_content(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class LocalHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.repositories, self.requests = {}, []

    def upload_directory(self, name, directory, revision="main"):
        """Publish the files of `directory` at `revision`, and return the commit."""
        paths = filter(lambda path: path.is_file(), sorted(directory.rglob("*")))
        files = {str(path.relative_to(directory)): path.read_bytes() for path in paths}
        commit = hashlib.sha1(b"".join(files.values())).hexdigest()
        self.repositories.setdefault(name, {}).update(dict.fromkeys((revision, commit), (commit, files)))
        return commit


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    """Direct this process and its children to a `LocalHub`, with an empty cache and no token."""
    with LocalHub() as server:
        endpoint, home = f"http://127.0.0.1:{server.server_port}", tmp_path / "huggingface"
        variables = {
            "HF_ENDPOINT": endpoint,
            "HF_HOME": str(home),
            "HF_HUB_CACHE": str(home / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }
        for name, value in variables.items():  # huggingface_hub reads its variables on import
            monkeypatch.setenv(name, str(value))
            monkeypatch.setattr(constants, "ENDPOINT" if name == "HF_ENDPOINT" else name, value)
        url_template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.chdir(tmp_path)
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()

"""Download one file over HTTP, with retries and resumption."""

import time
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path

import requests
from tqdm import tqdm
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from ...errors import InputError

MAX_RETRIES = 3  # consecutive attempts that add no bytes
MAX_RETRY_AFTER_SECONDS = 900
TIMEOUT_SECONDS = 60
CHUNK_BYTES = 1 << 16
RETRYABLE_STATUS_CODES = {408, 416, 429, 500, 502, 503, 504}


def download_file(url: str, output_file: Path) -> None:
    """Download `url` to `output_file`. An interrupted transfer resumes on a retry or on the next call."""
    partial_file = output_file.with_name(f".{output_file.name}.part")
    partial_file.touch()
    failure_count, max_size = 0, partial_file.stat().st_size
    while True:
        try:
            _append_remaining_bytes(url, partial_file)
            break
        except requests.RequestException as error:
            response, size = error.response, partial_file.stat().st_size
            failure_count = 1 if size > max_size else failure_count + 1
            max_size = max(max_size, size)
            cause = type(error).__name__ if response is None else f"HTTP {response.status_code}"
            delay = max(2.0**failure_count, _parse_retry_after(response))
            if delay > MAX_RETRY_AFTER_SECONDS:
                cause += f", with a Retry-After of {delay / 60:.0f} minutes"
            is_transient = response is None or response.status_code in RETRYABLE_STATUS_CODES
            if not is_transient or failure_count > MAX_RETRIES or delay > MAX_RETRY_AFTER_SECONDS:
                raise InputError(
                    f"{url}: the download failed ({cause}). Run the command again later: it resumes from "
                    f"the files in {output_file.parent}."
                ) from error
            print(f"{url}: {cause}. Retrying in {delay:.0f} s.", flush=True)
            time.sleep(delay)
    partial_file.rename(output_file)
    partial_file.with_suffix(".version").unlink()


def _append_remaining_bytes(url: str, partial_file: Path) -> None:
    offset, version_file = partial_file.stat().st_size, partial_file.with_suffix(".version")
    # Zenodo rejects the default User-Agent. A content encoding would invalidate the byte offsets.
    headers = {"User-Agent": f"kgvqa/{version('kgvqa')}", "Accept-Encoding": "identity"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            partial_file.write_bytes(b"")
        response.raise_for_status()
        is_resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        offset = offset if is_resumed else 0
        size = offset + int(response.headers.get("Content-Length", 0))
        remote_version = f"{size} {response.headers.get('ETag')} {response.headers.get('Last-Modified')}"
        if not is_resumed:
            partial_file.write_bytes(b"")
            version_file.write_text(remote_version)
        elif version_file.read_text() != remote_version:  # the file changed on the server
            partial_file.write_bytes(b"")
            return _append_remaining_bytes(url, partial_file)
        name = partial_file.stem.removeprefix(".")
        progress = tqdm(
            desc=name, total=size or None, initial=offset, unit="B", unit_scale=True, disable=None
        )
        with progress, partial_file.open("ab") as file:
            for chunk in response.iter_content(CHUNK_BYTES):
                progress.update(file.write(chunk))
    return None


def _parse_retry_after(response: requests.Response | None) -> float:
    """Return the Retry-After header in seconds, or 0 if it is absent or malformed."""
    try:
        return 0 if response is None else Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0

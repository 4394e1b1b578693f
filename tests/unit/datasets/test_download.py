import threading
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from veinid.core.errors import UserError
from veinid.datasets.download import download_images
from veinid.detection.image_io import compute_pixel_digest, read_frame

DISCONNECT = None


@dataclass
class MockMirror:
    """The state of a local HTTP server.

    `failures` maps a request path to the responses that precede its file: (status, headers), or DISCONNECT.
    """

    directory: Path
    url: str = ""
    digests: dict = field(default_factory=dict)
    request_counts: Counter = field(default_factory=Counter)
    failures: dict = field(default_factory=dict)


@pytest.fixture(autouse=True)
def retry_delays(monkeypatch):
    """Return a list that records the delays between retries, in seconds, instead of sleeping."""
    delays = []
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=delays.append))
    return delays


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serve three RGB images on the loopback interface."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    mirror = MockMirror(tmp_path / "the mirror")
    mirror.directory.mkdir()
    for seed, name in enumerate(["a.png", "b b.png", "c.png"]):
        pixels = np.random.default_rng(seed).integers(0, 256, (40, 50), np.uint8)
        Image.fromarray(pixels).convert("RGB").save(mirror.directory / name)
        mirror.digests[name] = compute_pixel_digest(pixels)

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            mirror.request_counts[self.path] += 1
            if not mirror.failures.get(self.path):
                super().do_GET()
            elif (failure := mirror.failures[self.path].pop(0)) is not DISCONNECT:
                status, headers = failure
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=mirror.directory)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        mirror.url = f"http://127.0.0.1:{server.server_port}/"
        yield mirror
        server.shutdown()


def read_digests(directory):
    return {path.name: compute_pixel_digest(read_frame(path)) for path in directory.iterdir()}


def test_download_images_retries_and_skips_verified_files(mirror, tmp_path):
    mirror.failures["/a.png"] = [DISCONNECT]
    for _ in range(2):
        download_images(mirror.url, mirror.digests, tmp_path / "out")
    assert mirror.request_counts == {"/a.png": 2, "/b%20b.png": 1, "/c.png": 1}
    assert read_digests(tmp_path / "out") == mirror.digests


@pytest.mark.parametrize(("status", "retry_after", "expected"), [(429, "60", 60), (403, "60", 60), (429, "9999", 300)])
def test_download_images_waits_for_retry_after(mirror, tmp_path, retry_delays, status, retry_after, expected):
    mirror.failures["/c.png"] = [(status, {"Retry-After": retry_after})]
    download_images(mirror.url, mirror.digests, tmp_path / "out")
    assert retry_delays == [expected]


@pytest.mark.parametrize(("failure", "expected_message"), [((503, {}), "503"), (DISCONNECT, "closed connection")])
def test_download_images_fails_after_four_attempts(mirror, tmp_path, retry_delays, failure, expected_message):
    mirror.failures["/c.png"] = [failure] * 5
    with pytest.raises(UserError, match=rf"could not download c\.png.*{expected_message}.*VEINID_MIRROR"):
        download_images(mirror.url, mirror.digests, tmp_path / "out")
    assert mirror.request_counts["/c.png"] == 4
    assert retry_delays == [2, 4]


@pytest.mark.parametrize(
    ("defect", "expected_message"), [("truncate", "corrupt"), ("swap", "corrupt"), ("remove", "404")]
)
def test_download_images_reports_invalid_file_and_keeps_verified_files(mirror, tmp_path, defect, expected_message):
    download_images(str(mirror.directory), {"a.png": mirror.digests["a.png"]}, tmp_path / "out")
    source_path = mirror.directory / "c.png"
    content = source_path.read_bytes()
    source_path.write_bytes(content[:200] if defect == "truncate" else (mirror.directory / "a.png").read_bytes())
    if defect == "remove":
        source_path.unlink()
    with pytest.raises(UserError, match=rf"could not download c\.png.*{expected_message}"):
        download_images(mirror.url, mirror.digests, tmp_path / "out")
    assert not (tmp_path / "out" / "c.png").exists()
    source_path.write_bytes(content)
    download_images(mirror.url, mirror.digests, tmp_path / "out")
    assert mirror.request_counts["/a.png"] == 0
    assert (tmp_path / "out" / "c.png").read_bytes() == content


def test_download_images_accepts_file_url(mirror, tmp_path):
    download_images(mirror.directory.as_uri(), mirror.digests, tmp_path / "out")
    assert read_digests(tmp_path / "out") == mirror.digests


def test_download_images_rejects_missing_directory(tmp_path):
    with pytest.raises(UserError, match="neither a URL nor a directory"):
        download_images(str(tmp_path / "missing"), {}, tmp_path / "out")


def test_download_images_uses_proxy_from_environment(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("http_proxy", mirror.url)
    with pytest.raises(UserError, match="404"):
        download_images(mirror.url, {"a.png": mirror.digests["a.png"]}, tmp_path / "out")
    assert list(mirror.request_counts) == [f"{mirror.url}a.png"]  # only a request to a proxy has an absolute URL

"""Download of images, each verified against the digest of its pixels."""

from functools import partial
from pathlib import Path
from urllib.parse import quote

from veinid.core.errors import UserError
from veinid.core.files import write_atomically
from veinid.core.progress import map_parallel
from veinid.detection.image_io import compute_pixel_digest, read_frame

MAX_CONNECTIONS = 8
TIMEOUT_SECONDS = 30
MAX_RETRIES = 3
BACKOFF_FACTOR = 1  # urllib3 waits 0, 2 and 4 times this many seconds before the retries
MAX_RETRY_AFTER_SECONDS = 300


def download_images(mirror: str, digests: dict[str, str], output_directory: Path) -> None:
    """Download images from `mirror`, a URL or a directory, to `output_directory`.

    `digests` maps each relative path to its pixel digest. A file that already has its digest is not downloaded again.
    """
    if mirror.startswith("file://"):
        mirror = str(Path.from_uri(mirror))
    if "://" not in mirror and not Path(mirror).is_dir():
        raise UserError(f"the mirror {mirror} is neither a URL nor a directory")
    download = partial(_download_image, mirror, output_directory)
    list(map_parallel(download, digests.keys(), digests.values(), description="download", workers=MAX_CONNECTIONS))


def _download_image(mirror: str, output_directory: Path, relative_path: str, digest: str) -> None:
    if _has_pixel_digest(output_directory / relative_path, digest):
        return
    try:
        with write_atomically(output_directory / relative_path) as temporary_path:
            temporary_path.write_bytes(_read_from_mirror(mirror, relative_path))
            if not _has_pixel_digest(temporary_path, digest):
                raise OSError(f"the file is corrupt: its pixel digest is not {digest}")
    except OSError as error:  # the base class of every exception of requests, too
        raise UserError(
            f"could not download {relative_path}: {error}. The verified images are kept: run again, "
            "or set VEINID_MIRROR to a directory or URL that has the dataset"
        ) from error


def _read_from_mirror(mirror: str, relative_path: str) -> bytes:
    if "://" in mirror:
        return _fetch_url(f"{mirror.rstrip('/')}/{quote(relative_path)}")
    return Path(mirror, relative_path).read_bytes()


def _fetch_url(url: str) -> bytes:
    """Return the response body, retrying after a failed connection or an error status.

    A retry waits for the response's Retry-After, which GitHub sends when it rate-limits anonymous downloads.
    """
    # Imported here because the settings import this module, and requirements-gallery.txt does not have requests.
    import requests
    from requests.adapters import HTTPAdapter
    from urllib3 import Retry

    retry = Retry(
        total=MAX_RETRIES,
        backoff_factor=BACKOFF_FACTOR,
        status_forcelist=range(400, 600),
        retry_after_max=MAX_RETRY_AFTER_SECONDS,
        raise_on_status=False,  # raise_for_status has the clearer message
    )
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        response = session.get(url, timeout=TIMEOUT_SECONDS)
        response.raise_for_status()
        return response.content


def _has_pixel_digest(path: Path, digest: str) -> bool:
    try:
        return compute_pixel_digest(read_frame(path)) == digest
    except UserError:
        return False

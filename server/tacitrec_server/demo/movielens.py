"""Downloading GroupLens's small MovieLens set (Harper and Konstan, 2015), which has terms of its own."""

import http.client
import io
import re
import urllib.request
import zipfile
import zlib
from pathlib import Path

from tacitrec_server.console.text import Progress
from tacitrec_server.errors import InputError
from tacitrec_shared.durable import write_durably

URL = "https://files.grouplens.org/datasets/movielens/ml-latest-small.zip"
MAX_BYTES = 32 * 2**20  # of the download and of each file in it; the largest has 2.5 MB
_FILES = ("README.txt", "movies.csv", "ratings.csv")


def fetch(folder: Path, url: str, progress: Progress) -> tuple[Path, Path]:
    """The events and the items, downloaded unless `folder` has them. Shows the terms either way."""
    if not all((folder / name).exists() for name in _FILES):
        progress(f"Downloading {url}")
        files = _download(url)
        folder.mkdir(parents=True, exist_ok=True)
        for name, data in files.items():
            write_durably(folder / name, data)
    progress(f"MovieLens is by GroupLens at the University of Minnesota. From {folder / 'README.txt'}:")
    readme = (folder / "README.txt").read_text("utf-8", "replace")
    terms = re.search(r"(?ms)^Usage License\n=+\n(.*?)(?=^[^\n]+\n=+$|\Z)", readme)
    for line in filter(None, (terms[1] if terms else readme).splitlines()):
        progress(f"  {line}")
    return folder / "ratings.csv", folder / "movies.csv"


def _download(url: str) -> dict[str, bytes]:
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            packed = response.read(MAX_BYTES + 1)
    except (OSError, http.client.HTTPException) as error:
        cause = getattr(error, "reason", error)
        raise InputError(f"cannot download {url}: {cause}. The sample data needs no network") from error
    too_large = InputError(f"{url} is past the limit of {MAX_BYTES:,} bytes")
    if len(packed) > MAX_BYTES:
        raise too_large
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            entries = {name: archive.getinfo(f"ml-latest-small/{name}") for name in _FILES}
            if max(entry.file_size for entry in entries.values()) > MAX_BYTES:
                raise too_large
            return {name: archive.read(entry) for name, entry in entries.items()}
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
        raise InputError(f"{url} is not the zip of ml-latest-small: {error}") from error

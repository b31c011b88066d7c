"""The `sites` part of a case file: sites, honest and hostile, as data. docs/spec/site.md has the layout."""

import base64
import tempfile
import urllib.error
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from email.message import Message
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from tuf.api.metadata import Signed  # type: ignore[attr-defined]  # documented, but not in its __all__

from conformance.sites_publisher import Publisher
from conformance.sites_stories import STORIES
from tacitrec import BundleError, TransferError, Updater

SOURCE = "https://site.invalid"  # never contacted: `fetch` answers from the case


def cases(bundle: Path, seed: int) -> dict[str, Any]:
    """They are the same for any bundle and seed. Each file is given once, and referred to by its place."""
    places: dict[bytes, int] = {}

    def place(data: bytes) -> int:
        return places.setdefault(data, len(places))

    told = []
    for name, tell in STORIES.items():
        tell(site := Publisher())
        steps = [
            step | {"site": {path: place(data) for path, data in step["site"].items()}} for step in site.steps
        ]
        told.append({"name": name, "root": place(site.root), "steps": steps})
    return {"files": [base64.b64encode(data).decode() for data in places], "cases": told}


def differences(bundle: Path, cases: Mapping[str, Any]) -> Iterator[str]:
    """It sets the clock of the expiry checks, for the whole process, while a step runs."""
    files = [base64.b64decode(text) for text in cases["files"]]
    for case in cases["cases"]:
        with tempfile.TemporaryDirectory() as folder:
            for number, step in enumerate(case["steps"]):
                for problem in _step(folder, files[case["root"]], files, step):
                    yield f"site {case['name']!r}, step {number}: {problem}"


def _step(folder: str, root: bytes, files: Sequence[bytes], step: Mapping[str, Any]) -> list[str]:
    requests = []

    def fetch(url: str) -> bytes | None:
        path = url.removeprefix(f"{SOURCE}/")
        requests.append(path)
        if path in step["statuses"]:
            raise urllib.error.HTTPError(url, step["statuses"][path], "", Message(), None)
        if path not in step["site"]:
            return None
        return files[int(step["site"][path])] + b" " * int(step["padding"].get(path, 0))

    now, outcome, message = datetime.fromtimestamp(step["now"], UTC), "installed", ""
    at_now = partial(Signed.is_expired, reference_time=now)
    try:
        with (
            patch.object(Signed, "is_expired", lambda role, _=None: at_now(role)),
            patch("tacitrec._update.verify.datetime", wraps=datetime, now=lambda zone: now),
        ):
            Updater(folder, root, fetch=fetch).update(SOURCE)
    except (BundleError, TransferError) as error:
        outcome, message = "refused" if isinstance(error, BundleError) else "unreachable", str(error)
    found = _installed(Updater(folder, None))
    checks = {
        f"it was {outcome}, not {step['outcome']}: {message}": outcome == step["outcome"]
        and step["says"] in message,
        f"the device has {found}": found == step["release"],
        f"it asked for {requests}": len(requests) == step.get("requests", len(requests)),
    }
    return [problem for problem, passed in checks.items() if not passed]


def _installed(updater: Updater) -> dict[str, Any] | None:
    release, bundle = updater.release(), updater.current()
    if release is None or bundle is None:
        return None
    return {
        "number": release.number,
        "bundle_id": bundle.id,
        "catalog_version": release.catalog_version,
        "items": len(bundle.item_ids),
        "expires": release.expires.timestamp(),
    }

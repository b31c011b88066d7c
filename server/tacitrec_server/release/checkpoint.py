"""What the keys folder records of its site, so that an older or a lost site is noticed and can be mended.

A checkpoint holds nothing secret: the site's roots, its list of releases and its ledger.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuf.api.metadata import Targets  # type: ignore[attr-defined]

from tacitrec_server.errors import InputError
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.repository import versions
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.archive import DAMAGE, to_json


@dataclass(frozen=True)
class Checkpoint:
    """`roots` holds each version's text. `life` is how long a timestamp lasts, in days."""

    roots: dict[int, str]
    targets: Targets
    ledger: str
    life: float

    @classmethod
    def read(cls, path: Path) -> "Checkpoint | None":
        """None if there is no such file. Raises InputError if it is damaged."""
        if not path.exists():
            return None
        try:
            data = json.loads(path.read_bytes())
            roots = {int(version): text for version, text in data["roots"].items()}
            return cls(roots, Targets.from_dict(data["targets"]), data["ledger"], data["life"])
        except DAMAGE as error:
            raise InputError(f"{path} is damaged. Delete it, and the next command writes it anew") from error


def checkpoint_path(site: Path, keys: Path) -> Path:
    """Named after the site's first root, since older versions let several sites share a keys folder."""
    first = next(iter(versions(site, "root").values()))
    return keys / f"site-{hashlib.sha256(first.read_bytes()).hexdigest()[:12]}.json"


def save_checkpoint(index: ReleaseIndex, keys: Path) -> None:
    """Note the committed site. It raises nothing, as the keys may be mounted read-only."""
    repository = index.repository
    if index.ledger is None:
        return
    with suppress(OSError):
        roots = {
            str(version): path.read_text("utf-8")
            for version, path in versions(repository.site, "root").items()
        }
        life = repository.life.total_seconds() / 86_400
        data = to_json(
            {"roots": roots, "targets": repository.targets.to_dict(), "ledger": index.ledger, "life": life}
        )
        path = checkpoint_path(repository.site, keys)
        if not path.exists() or path.read_bytes() != data:
            write_durably(path, data, 0o600)

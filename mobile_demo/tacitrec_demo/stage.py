"""Put the app, the SDK, a site's root and a fallback bundle in one folder, ready for buildozer."""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

from tacitrec import Bundle, TacitrecError
from tacitrec_demo.outbox import collector_problem

PACKAGES = ("tacitrec", "tacitrec_shared", "tacitrec_demo")
_MAIN = """from pathlib import Path

from tacitrec_demo.launch import run_staged

run_staged(Path(__file__).absolute().parent)
"""


def stage(
    out: Path, server: str, root: Path, fallback: Path, note: str = "", collector: str | None = None
) -> None:
    """`out` must be new or empty, and is written whole or not at all. Raises ValueError or BundleError."""
    address = urlsplit(server)
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ValueError(f"a phone needs an http or https URL as its server, not {server!r}")
    if collector and (problem := collector_problem(collector)):
        raise ValueError(problem)
    if not _is_root(root.read_bytes()):
        raise ValueError(f"{root} is not a site's root.json")
    Bundle.load(fallback)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ValueError(f"{out} is in the way: give a folder that is new or empty")
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent) as scratch:
        folder = Path(scratch) / "app"
        for package in PACKAGES:
            ignore = shutil.ignore_patterns("__pycache__", "py.typed", "buildozer.spec")
            shutil.copytree(str(files(package)), folder / package, ignore=ignore)
        shutil.copyfile(Path(__file__).with_name("buildozer.spec"), folder / "buildozer.spec")
        shutil.copyfile(root, folder / "root.json")
        shutil.copyfile(fallback, folder / "fallback.bundle")
        settings = {"server": server, "note": note, "collector": collector}
        (folder / "settings.json").write_text(json.dumps(settings), encoding="utf-8")
        (folder / "main.py").write_text(_MAIN, encoding="utf-8")
        if out.exists():
            out.rmdir()
        folder.rename(out)


def _is_root(data: bytes) -> bool:
    try:
        return bool(json.loads(data)["signed"]["_type"] == "root")
    except (ValueError, KeyError, TypeError, RecursionError):
        return False


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tacitrec_demo.stage", description=__doc__)
    parser.add_argument("--server", metavar="URL", required=True, help="the site, as the phone reaches it")
    parser.add_argument("--root", metavar="ROOT_JSON", type=Path, required=True, help="that site's root.json")
    parser.add_argument(
        "--fallback", metavar="BUNDLE", type=Path, required=True, help="serves until an update"
    )
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="a new or empty folder")
    parser.add_argument("--note", metavar="TEXT", default="", help="a short label for the data")
    parser.add_argument("--collector", metavar="URL", help="where to send what the user chooses to share")
    args = parser.parse_args(argv)
    try:
        stage(args.out, args.server, args.root, args.fallback, args.note, args.collector)
    except (TacitrecError, ValueError, OSError) as error:
        print(f"tacitrec_demo: {error}", file=sys.stderr)
        return 1
    print(f"Staged the app in {args.out}. To build it, run this there: buildozer android debug")
    return 0


if __name__ == "__main__":
    sys.exit(main())

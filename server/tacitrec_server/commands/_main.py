"""The `tacitrec` command."""

import argparse
import importlib
import os
import pkgutil
import re
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from tacitrec_server import commands
from tacitrec_server.commands._reading import bind_queries, hide_urls
from tacitrec_server.console.progress import shown
from tacitrec_server.console.text import say, use_unicode
from tacitrec_shared.errors import TacitrecError
from tacitrec_shared.format.archive import SDK_VERSION

_EXTRA_OF = {"onnxruntime": "onnx", "kivy": "demo"}  # every other library is in the server extra
# The loader of libraries and `threading` have no type for running out of memory.
_OUT_OF_MEMORY = re.compile("failed to map segment|can't start new thread|can't allocate memory")


def build_parser() -> argparse.ArgumentParser:
    """Each module of `commands` registers its own. They import their libraries only when run."""
    parser = argparse.ArgumentParser(
        prog="tacitrec",
        description="Recommendations for people who share nothing.",
        epilog="Start with demo. With your own data: check, train, init, publish, serve, and then release.",
    )
    parser.add_argument("--version", action="version", version=SDK_VERSION)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in pkgutil.iter_modules(commands.__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"{commands.__name__}.{module.name}").register(subparsers)
    return parser


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = build_parser()
    if not words:
        parser.print_help(sys.stderr)
    return parser.parse_args([*words[1:], "--help"] if "help" in words[:1] else words)


def _explained(error: Exception) -> str:
    """The error's message and, if a file is missing, one beside it that is spelled nearly so."""
    message = str(error)
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    cause: BaseException | None = error
    while cause and not isinstance(cause, FileNotFoundError):
        cause = cause.__context__
    if isinstance(cause, FileNotFoundError) and cause.filename:
        path = Path(os.fsdecode(cause.filename))
        with suppress(OSError):
            names = {each.name for each in islice(path.parent.iterdir(), 10_000)} - {path.name}
            if near := get_close_matches(path.name, names, 1, 0.75):
                return f"{message}. Did you mean {path.parent / near[0]}?"
    return message


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and give its exit code. Errors become one line; wrong flags raise SystemExit."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    use_unicode()
    words, urls = hide_urls(sys.argv[1:] if argv is None else argv)
    args, before = _parse(words), signal.getsignal(signal.SIGTERM)
    # Schedulers and torchrun stop a job with SIGTERM, which would leave the reader's copies of the events.
    # A server still dies of it, which systemd takes for a clean stop.
    if handles := "port" not in args and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        bind_queries(args, urls)
        with shown():
            return args.run(args) or 0
    except ModuleNotFoundError as error:
        library = (error.name or "tacitrec").partition(".")[0]
        if library.startswith("tacitrec") or library in sys.stdlib_module_names:
            raise
        extra = _EXTRA_OF.get(library, "server")
        say(f'tacitrec: this command needs the {extra} extra. In the checkout, run: pip install ".[{extra}]"')
    except BrokenPipeError:  # as in `tacitrec inspect ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    except (OSError, TacitrecError, ValueError) as error:
        say(f"tacitrec: {_explained(error)}")
    except Exception as error:
        if not isinstance(error, MemoryError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        say("tacitrec: there is not enough memory for this command")
    except KeyboardInterrupt:
        return 130
    finally:
        if handles:
            signal.signal(signal.SIGTERM, before)
    return 1

"""Write reference/api.md from the docstrings, and reference/commands.md from the argument parser.

Run `python docs/generate.py`. A parameter or a flag that means the same in several places is given once.
"""

import argparse
import ast
import importlib
import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any

import tacitrec
from tacitrec_server import release
from tacitrec_server.commands._main import build_parser
from tacitrec_server.commands._reading import add_reading_arguments

SDK = {
    "tacitrec": list(dict.fromkeys(["Recommender", "Ranker", "Updater", *tacitrec.__all__])),
    "tacitrec.sharing": ["Sharing", "SharingStatus", "Request"],
}
SERVER = {
    "tacitrec_server": ["train", "Model", "evaluate", "publish"],
    "tacitrec_server.release": sorted(set(release.__all__) - {"publish_contents", "Publication"}),
    "tacitrec_server.nightly": ["read_plan", "run_release", "Report", "refresh_trends"],
    "tacitrec_server.experiments": ["start", "stop", "result", "results", "Side"],
    "tacitrec_server.web.app": ["create_app"],
    "tacitrec_server.config": ["Config"],
    "tacitrec_server.data.options": ["Query"],
    "tacitrec_server.data.read_events": ["read_events", "ReadOptions"],
    "tacitrec_server.data.read_catalog": ["read_catalog"],
    "tacitrec_server.training": ["Dataset"],
    "tacitrec_server.evaluation.evaluate": ["evaluate", "Protocol"],
    "tacitrec_server.audit.audit": ["audit"],
    "tacitrec_server.accounts.export": ["accounts_only", "write_export"],
    "tacitrec_server.accounts.lists": ["import_lists"],
}
PUBLIC = SDK | SERVER
RETURNED_ONLY = {"Bundle", "Page", "Recommendation"}  # Users never call these classes' constructors.
MEMBERS_BY_NAME = {"Config", "Protocol", "Report", "Side"}  # Users seldom call these classes' members.
SEE_ALSO = {  # Another page describes these classes' fields, so only the docstring's first sentence is shown.
    "Config": "[Settings](settings.md) describes its fields.",
    "Reranking": "[Settings](settings.md) describes its fields.",
    "ReadOptions": "Its fields are [the reading flags](commands.md#reading-files).",
    "Protocol": "Its fields are [the flags of `evaluate`](commands.md#tacitrec-evaluate).",
}


@dataclass(frozen=True)
class Entry:
    """A public class, function, method or property.

    Attributes:
        name: As in `Ranker.recommend`.
        signature: Its parameters with their defaults, and the type that it returns.
        summary: Its docstring, less the entries for its parameters.
        described: Those entries, by name.
        parameters: The names of its parameters. A record's fields are not among them.
    """

    name: str
    signature: str
    summary: str
    described: Mapping[str, str]
    parameters: tuple[str, ...] = ()


def entries(module: str) -> Iterator[Entry]:
    """Each public name of the `module`, and after a class its members."""
    for name in PUBLIC[module]:
        value = getattr(importlib.import_module(module), name)
        if isinstance(value, Mapping):  # the table of modes
            rows = (f'- `{each.name}` ("{each.label}"): {each.summary}' for each in value.values())
            yield Entry(name, "", "\n".join(rows), {})
        elif inspect.isclass(value):
            yield from _class(value)
        else:
            yield _function(name, _parse(value), value)


def _parse(value: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def _class(value: type) -> Iterator[Entry]:
    name, node = value.__name__, _parse(value)
    # By name, so that the definition after its overloads is the one kept.
    methods = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
    summary, described = _docstring(node)
    if issubclass(value, Exception):
        yield Entry(name, f"class {name}({value.__mro__[1].__name__})", summary, described)
    elif name in RETURNED_ONLY:
        yield Entry(name, "", summary, described)
    else:
        shown = _parameters(value)
        required = () if is_dataclass(value) else tuple(shown)
        yield Entry(name, f"{name}({', '.join(shown.values())})", summary, described, required)
    for member, method in methods.items():
        if not member.startswith("_"):
            yield _function(f"{name}.{member}", method, getattr(value, member))


def _function(name: str, node: Any, value: Any) -> Entry:
    # The type is copied from the source, because what `inspect` prints depends on Python's version.
    short, returns = name.rpartition(".")[2], ast.unparse(node.returns).strip("'")
    if not callable(value):
        return Entry(name, f"{short}: {returns}", *_docstring(node))
    shown = _parameters(value)
    signature = f"{short}({', '.join(shown.values())}) -> {returns}".removesuffix(" -> None")
    return Entry(name, signature, *_docstring(node), tuple(shown))


def _parameters(value: Any) -> dict[str, str]:
    """Each as a signature shows it. The first that is keyword-only has the star in front."""
    shown, star = {}, "*, "
    for name, each in inspect.signature(value).parameters.items():
        if name == "self" or name.startswith("_"):
            continue
        plain = isinstance(each.default, str | int | float | tuple | None)
        text = name if each.default is each.empty else f"{name}={repr(each.default) if plain else '...'}"
        if each.kind is each.KEYWORD_ONLY:
            text, star = star + text, ""
        shown[name] = f"**{name}" if each.kind is each.VAR_KEYWORD else text
    return shown


def _docstring(node: Any) -> tuple[str, dict[str, str]]:
    """The prose of a Google-style docstring, and its entries for parameters."""
    prose, *rest = re.split(r"(?m)^(Args|Attributes|Returns|Raises):\n", ast.get_docstring(node) or "")
    sentences, described = [prose], {}
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        listed = dict(re.findall(r"(?m)^    \**(\w+): (.*(?:\n {8}.*)*)", body))
        if title == "Returns":
            sentences.append(f"Returns {body.strip()[0].lower()}{body.strip()[1:]}")
        elif title != "Raises":
            described |= {name: " ".join(text.split()) for name, text in listed.items()}
    return " ".join(" ".join(sentences).split()), described


def _bullets(described: Iterable[tuple[str, str]], indent: str = "") -> str:
    """A list, in which names with the same text share a line."""
    names: dict[str, list[str]] = {}
    for name, text in described:
        names.setdefault(text, []).append(f"`{name}`")
    return "\n".join(
        f"{indent}- {', '.join(each)}: {text}".removesuffix(": ") for text, each in names.items()
    )


def _section(modules: Iterable[str]) -> Iterator[str]:
    found = {module: list(entries(module)) for module in modules}
    every = [entry for each in found.values() for entry in each]
    twins = {entry.name.replace("Recommender.", "Ranker."): entry for entry in every[::-1]}

    def own(entry: Entry) -> tuple[str, dict[str, str]]:
        """The summary and the parameters, less what another entry or page has."""
        twin = twins.get(entry.name, entry)
        if entry.name in SEE_ALSO:
            return f"{entry.summary.partition('. ')[0]}. {SEE_ALSO[entry.name]}", {}
        if twin.name != entry.name:
            return "", {name: text for name, text in entry.described.items() if name not in twin.described}
        return entry.summary, dict(entry.described)

    shared: dict[str, str] = {}
    for (name, text), count in Counter(pair for each in every for pair in own(each)[1].items()).most_common():
        if count > 1:
            shared.setdefault(name, text)
    yield "These parameters mean the same wherever they are not described again."
    yield _bullets(sorted(shared.items()))
    for module, listed in found.items():
        yield f"### `{module}`"
        for entry in listed:
            summary, described = own(entry)
            left = [(name, text) for name, text in described.items() if shared.get(name) != text]
            owner, _, member = entry.name.partition(".")
            if not member:
                yield f"#### `{entry.name}`"
                yield from (f"`{entry.signature}`" * bool(entry.signature), summary, _bullets(left))
                if owner in MEMBERS_BY_NAME:
                    members = [each.name for each in listed if each.name.startswith(f"{owner}.")]
                    yield f"It also has {', '.join(f'`{each}`' for each in members)}."
            elif owner not in MEMBERS_BY_NAME:
                yield f"**`{entry.signature}`** {summary}".strip()
                yield _bullets(left)


def api() -> Iterator[str]:
    """The paragraphs of api.md."""
    yield "# API"
    yield (
        "`python docs/generate.py` writes this page from the docstrings. "
        "The packages are typed, so your editor shows each parameter's type."
    )
    yield "## The SDK"
    yield from _section(SDK)
    yield "## The server"
    yield (
        "A file, site or key that cannot be used raises `tacitrec_server.errors.InputError`, whose message "
        "names the cause. A bad bundle raises BundleError, and a bad setting ValueError."
    )
    yield from _section(SERVER)


def _commands(parser: Any, name: str, summary: str) -> Iterator[tuple[str, str, Any]]:
    """Each command that runs, with its summary and its parser."""
    steps = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not steps:
        yield name, summary, parser
    for action in steps:
        summaries = {choice.dest: choice.help for choice in action._choices_actions}
        for word, step in action.choices.items():
            yield from _commands(step, f"{name} {word}", summaries.get(word) or "")


def _usage(action: argparse.Action) -> str:
    """From the parser's own records, because what `argparse` prints depends on Python's version."""
    value = action.metavar or "|".join(map(str, action.choices or ())) or action.dest.upper()
    if isinstance(value, tuple):
        values = " ".join(value)
    elif isinstance(action.nargs, int):
        values = " ".join([value] * action.nargs)
    else:
        values = {"?": "[{}]", "*": "[{} ...]", "+": "{} ..."}.get(action.nargs or "", "{}").format(value)
    return f"{', '.join(action.option_strings)} {values}".strip()


def _arguments(parser: argparse.ArgumentParser) -> dict[tuple[str, str], argparse.Action]:
    """By their usage and their help."""
    shown = (each for each in parser._actions if each.help != argparse.SUPPRESS and each.dest != "help")
    return {(_usage(each), (each.help or "") % vars(each)): each for each in shown}


def commands() -> Iterator[str]:
    """The paragraphs of commands.md."""
    yield "# Commands"
    yield (
        "`python docs/generate.py` writes this page from `--help`. Defaults are in brackets. Results go to "
        "stdout and progress to stderr. Bad input exits with 1, and leaves existing output as it was."
    )
    add_reading_arguments(blank := argparse.ArgumentParser())
    reading, found = _arguments(blank), sorted(_commands(build_parser(), "tacitrec", ""))
    counts = Counter(key for _, _, parser in found for key in _arguments(parser))
    shared = [key for key, count in counts.items() if count > 1 and key[1]]
    for name, summary, parser in found:
        arguments = _arguments(parser)
        reads = reading.keys() <= arguments.keys()
        needed = [key for key, each in arguments.items() if not each.option_strings]
        needed += [key for key, each in arguments.items() if each.required and each.option_strings]
        own = [key for key in arguments if key not in shared and (key[1] or key not in needed)]
        others = [key for key in arguments if key not in (*own, *needed, *(reading if reads else ()))]
        also = [f"`{arguments[key].option_strings[0]}`" for key in others]
        also += ["[the reading flags](#reading-files)"] * reads
        yield f"## `{name}`"
        usage = " ".join(usage for usage, _ in needed)
        yield f"{summary[0].upper()}{summary[1:]}." + f" Arguments: `{usage}`." * bool(usage)
        yield _bullets(own)
        yield f"It also takes {', '.join(also)}." * bool(also)
    yield "## Shared arguments"
    yield _bullets(sorted(key for key in shared if key not in reading))
    yield "## Reading files"
    yield "What you leave out is inferred from [the file](files.md)."
    yield _bullets(reading)


def pages() -> dict[Path, str]:
    """The text that each generated page should hold."""
    folder = Path(__file__).parent / "reference"
    return {
        folder / f"{write.__name__}.md": "\n\n".join(filter(None, write())) + "\n"
        for write in (api, commands)
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")

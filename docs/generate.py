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
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path
from typing import Any

import tacitrec
from tacitrec_server import release
from tacitrec_server.commands._main import build_parser
from tacitrec_server.commands._reading import add_reading_arguments
from tacitrec_server.commands._site import add_site_options
from tacitrec_server.commands._training import add_training_arguments

# These names come first, and each starts a section.
HEADINGS = {name: f"`{name}`" for name in ("Recommender", "Ranker", "Updater", "Bundle")}
HEADINGS |= {"MODES": "Modes", "Account": "Records and errors"}
SDK = {
    "tacitrec": list(dict.fromkeys([*HEADINGS, *tacitrec.__all__])),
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
COMMAND_OF = {  # commands.md says what these functions do, and describes the parameters that are also flags.
    "tacitrec_server.release": {name: name for name in ("init", "publish", "releases", "repair", "resign")}
    | {"rollback": "rollback", "rotate_keys": "keys rotate", "update_catalog": "catalog"},
    "tacitrec_server.nightly": {"run_release": "release"},
    "tacitrec_server.experiments": {name: f"experiment {name}" for name in ("start", "stop", "result")}
    | {"results": "experiment list"},
    "tacitrec_server.evaluation.evaluate": {"evaluate": "evaluate"},
    "tacitrec_server.audit.audit": {"audit": "audit"},
    "tacitrec_server.accounts.export": {"accounts_only": "accounts export"},
    "tacitrec_server.accounts.lists": {"import_lists": "accounts import"},
}
NOT_AS_THE_FLAG = {"a", "b", "config", "events", "forget", "promotions"}  # Their flags take a file or a name.
RETURNED_ONLY = {"Bundle", "Page", "Recommendation"}  # Users never call these classes' constructors.
MEMBERS_BY_NAME = {"Config", "Protocol", "Report", "Side"}  # Users seldom call these classes' members.
SEE_ALSO = {  # Another page describes these classes' fields.
    "Config": "Its fields are [the settings](settings.md).",
    "Reranking": "Its fields are [the `reranking` settings](settings.md).",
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
            summaries = {each.name: each.summary for each in value.values()}
            yield Entry(name, "", "Each `Mode`, by name. The summaries are written for users.", summaries)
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
        yield Entry(name, f"{name}({value.__mro__[1].__name__})", summary, described)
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
    sentences, described = [prose], dict[str, str]()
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


def _shortened(entry: Entry, module: str, siblings: Mapping[str, Entry]) -> Entry:
    """The entry without what another entry or page says."""
    summary, elsewhere = (
        re.sub(r" Raises (\w+|(InputError|ValueError for)[^.]+)\.", "", entry.summary),
        set[str](),
    )
    if entry.name in SEE_ALSO:
        summary, elsewhere = SEE_ALSO[entry.name], set(entry.described)
    elif entry.name.startswith("Ranker."):
        summary, elsewhere = "", set(siblings[entry.name.replace("Ranker", "Recommender")].described)
    elif command := COMMAND_OF.get(module, {}).get(entry.name):
        parser = next(each for name, _, each in _commands(build_parser(), "", "") if name.strip() == command)
        link = f"[`{command}`](commands.md#tacitrec-{command.replace(' ', '-')})"
        summary = " ".join([f"See {link}.", *re.findall(r"Returns .+?\.(?= |$)", summary)])
        elsewhere = {each.dest for each in parser._actions if each.help} - NOT_AS_THE_FLAG
    described = {name: text for name, text in entry.described.items() if name not in elsewhere}
    return replace(entry, summary=summary, described=described)


def _section(modules: Iterable[str]) -> Iterator[str]:
    found = {}
    for module in modules:
        siblings = {entry.name: entry for entry in entries(module)}
        found[module] = [_shortened(entry, module, siblings) for entry in siblings.values()]
    counts = Counter(pair for listed in found.values() for each in listed for pair in each.described.items())
    shared = dict(pair for pair, count in counts.most_common()[::-1] if count > 1)
    yield "These parameters have the same meaning wherever they are not described again."
    yield _bullets(sorted(shared.items()))
    for module, listed in found.items():
        yield f"### `{module}`"
        for entry in listed:
            owner, _, member = entry.name.partition(".")
            signature, summary = entry.signature or entry.name, entry.summary
            if owner in MEMBERS_BY_NAME:
                if member:
                    continue
                members = [f"`{each.name}`" for each in listed if each.name.startswith(f"{owner}.")]
                summary += f" It also has {', '.join(members)}."
            if entry.name in HEADINGS:
                yield f"#### {HEADINGS[entry.name]}"
            prefix = f"{owner}." * (bool(member) and owner not in HEADINGS)
            yield f"**`{prefix}{signature}`** {summary}".strip()
            yield _bullets((name, text) for name, text in entry.described.items() if shared.get(name) != text)


def api() -> Iterator[str]:
    """The paragraphs of api.md."""
    yield "# API"
    yield "`python docs/generate.py` writes this page from the docstrings, which have further detail."
    yield "## The SDK"
    yield "A bad argument raises ValueError, and a failure to read or write the history raises StoreError."
    yield from _section(SDK)
    yield "## The server"
    yield (
        "A file, site or key that cannot be used raises `tacitrec_server.errors.InputError`. A bad bundle "
        "raises BundleError, and a bad setting ValueError. Where a function links to a command, it does "
        "the same work, and the command's arguments describe the parameters of the same name."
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


def _flags(add: Callable[[argparse.ArgumentParser], None]) -> Set[tuple[str, str]]:
    """The arguments that the function adds to a parser, in order."""
    add(blank := argparse.ArgumentParser())
    return _arguments(blank).keys()


def _command(
    name: str, summary: str, parser: Any, grouped: Set[tuple[str, str]], shared: Set[tuple[str, str]]
) -> Iterator[str]:
    """Its section leaves out the `grouped` arguments, and only names the `shared` ones."""
    arguments = {key: each for key, each in _arguments(parser).items() if key not in grouped}
    reading = _flags(add_reading_arguments)
    reading = reading if reading <= arguments.keys() else set()
    needed = [key for key, each in arguments.items() if not each.option_strings]
    needed += [key for key, each in arguments.items() if each.required and each.option_strings]
    own = [key for key in arguments if key not in shared and (key[1] or key not in needed)]
    also = [
        f"`{each.option_strings[0]}`"
        for key, each in arguments.items()
        if key not in {*own, *needed, *reading}
    ]
    also += ["[the reading flags](#reading-files)"] * bool(reading)
    yield f"### `{name}`"
    is_listed = len(needed) == 1 and needed[0] in own and not arguments[needed[0]].option_strings
    usage = "" if is_listed else " ".join(usage for usage, _ in needed)
    yield f"{summary[0].upper()}{summary[1:]}." + f" Arguments: `{usage}`." * bool(usage)
    yield _bullets(own)
    yield f"It also takes {', '.join(also)}." * bool(also)


def commands() -> Iterator[str]:
    """The paragraphs of commands.md."""
    yield "# Commands"
    yield (
        "`python docs/generate.py` writes this page from `--help`. Defaults are in parentheses. Results go "
        "to stdout and progress to stderr. Bad input exits with 1, and leaves existing output as it was."
    )
    left = sorted(_commands(build_parser(), "tacitrec", ""))
    counts = Counter(key for _, _, parser in left for key in _arguments(parser))
    shared = {key for key, count in counts.items() if count > 1 and key[1]}
    optional = {(f"[{usage}]", text) for usage, text in shared}  # as `train` takes its events
    reading, signing = _flags(add_reading_arguments), _flags(add_site_options)
    training = {key for key in _flags(add_training_arguments) if key[0].startswith("-")}
    groups = {
        "Training and measuring": (training, "[the reading flags](#reading-files) and the following."),
        "Signing a site": (signing, "the following. `--site` and `--keys` are required."),
        "Other commands": (set(), ""),
    }
    for title, (flags, introduction) in groups.items():
        yield f"## {title}"
        yield f"These commands all take {introduction}" * bool(flags)
        yield _bullets(sorted(flags - reading))
        found = [each for each in left if flags <= _arguments(each[2]).keys()]
        left = [each for each in left if each not in found]
        for each in found:
            yield from _command(*each, flags, shared | optional)
    yield "## Shared arguments"
    yield "The others are under [training](#training-and-measuring) and [signing](#signing-a-site)."
    yield _bullets(sorted(shared - training - signing))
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

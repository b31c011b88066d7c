"""Write reference/api.md from the docstrings, and reference/commands.md from the argument parser.

Run `python docs/generate.py`. Types are copied from the source and flags from the parser's own records,
because what `inspect` and `argparse` print depends on Python's version and the terminal's width.
"""

import argparse
import ast
import importlib
import inspect
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any

import tacitrec
from tacitrec_server import release
from tacitrec_server.commands._main import build_parser

PUBLIC = {
    "tacitrec": tacitrec.__all__,
    "tacitrec.sharing": ["Sharing", "SharingStatus", "Request"],
    "tacitrec_server": ["train", "Model", "evaluate", "publish"],
    "tacitrec_server.accounts.export": ["accounts_only", "write_export"],
    "tacitrec_server.accounts.lists": ["import_lists"],
    "tacitrec_server.audit.audit": ["audit"],
    "tacitrec_server.config": ["Config"],
    "tacitrec_server.data.read_catalog": ["read_catalog"],
    "tacitrec_server.data.read_events": ["ReadOptions", "read_events"],
    "tacitrec_server.data.options": ["Query"],
    "tacitrec_server.evaluation.evaluate": ["Protocol", "evaluate"],
    "tacitrec_server.experiments": ["Side", "result", "results", "start", "stop"],
    "tacitrec_server.nightly": ["Report", "read_plan", "refresh_trends", "run_release"],
    "tacitrec_server.release": release.__all__,
    "tacitrec_server.training": ["Dataset"],
    "tacitrec_server.web.app": ["create_app"],
}
WIDTH = 100  # a longer signature gets a line for each parameter


@dataclass(frozen=True)
class Entry:
    """A public class, function, method or property. `name` is as in `Ranker.recommend`."""

    name: str
    declaration: str
    docstring: str | None


def entries(module: str) -> Iterator[Entry]:
    for name in PUBLIC[module]:
        value = getattr(importlib.import_module(module), name)
        if isinstance(value, Mapping):  # the table of modes
            rows = (f"| `{each.name}` | {each.label} | {each.summary} |" for each in value.values())
            table = "\n".join(["| Name | Label | Summary |", "|---|---|---|", *rows])
            yield Entry(name, f"{name}: Mapping[str, Mode]", table)
            continue
        node = _parse(value)
        if not inspect.isclass(value):
            yield Entry(name, _signature(name, node, value), ast.get_docstring(node))
            continue
        ours = [_parse(each) for each in reversed(value.__mro__) if each.__module__.startswith("tacitrec")]
        body = [statement for each in ours for statement in each.body]
        # By name, so that an override, or the definition after its overloads, is the one kept.
        methods = {each.name: each for each in body if isinstance(each, ast.FunctionDef)}
        yield Entry(name, _class(value, node, body, methods.get("__init__")), ast.get_docstring(node))
        for member, method in methods.items():
            if not member.startswith("_"):
                declaration = _signature(member, method, getattr(value, member))
                yield Entry(f"{name}.{member}", declaration, ast.get_docstring(method))


def _parse(value: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def _class(value: type, node: ast.ClassDef, body: list[ast.stmt], init: ast.FunctionDef | None) -> str:
    bases = ", ".join(ast.unparse(base) for base in node.bases)
    lines = [f"class {node.name}({bases})" if bases else f"class {node.name}"]
    if is_dataclass(value):
        fields = [ast.unparse(each) for each in body if isinstance(each, ast.AnnAssign)]
        lines += [f"    {field}" for field in fields if not field.startswith("_")]
    if init:
        stored = {
            each.attr
            for each in ast.walk(init)
            if isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store) and each.attr[0] != "_"
        }
        lines += [f"    # attributes: {', '.join(sorted(stored))}"] if stored else []
        lines += ["", _signature(node.name, init, value).removesuffix(" -> None")]
    return "\n".join(lines)


def _signature(name: str, node: ast.FunctionDef, value: Any) -> str:
    returns = ast.unparse(node.returns).strip("'") if node.returns else "None"
    if not callable(value):
        return f"{name}: {returns}"
    arguments = node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    written = dict(zip(reversed(positional), reversed(arguments.defaults), strict=False))
    written |= {
        each: default
        for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        if default
    }
    actual = inspect.signature(value).parameters

    def show(argument: ast.arg) -> str:
        if argument not in written:
            return ast.unparse(argument)
        default = actual[argument.arg].default  # a constant's value says more than its name
        plain = isinstance(default, str | int | float | tuple)
        return f"{ast.unparse(argument)} = {repr(default) if plain else ast.unparse(written[argument])}"

    parts = [show(each) for each in positional if each.arg not in ("self", "cls")]
    if arguments.vararg or arguments.kwonlyargs:
        parts.append(f"*{show(arguments.vararg) if arguments.vararg else ''}")
    parts += map(show, arguments.kwonlyargs)
    parts += [f"**{show(arguments.kwarg)}"] if arguments.kwarg else []
    line = f"{name}({', '.join(parts)}) -> {returns}"
    if len(line) <= WIDTH:
        return line
    return "\n".join([f"{name}(", *(f"    {part}," for part in parts), f") -> {returns}"])


def api() -> Iterator[str]:
    yield "# API"
    yield "The public names of the SDK and the server. `python docs/generate.py` writes this page."
    for module in PUBLIC:
        yield f"## `{module}`"
        for entry in entries(module):
            yield f"{'####' if '.' in entry.name else '###'} `{entry.name}`"
            yield f"```text\n{entry.declaration}\n```"
            if entry.docstring:
                yield entry.docstring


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
    value = action.metavar or "|".join(map(str, action.choices or ())) or action.dest.upper()
    if isinstance(value, tuple):
        values = " ".join(value)
    elif isinstance(action.nargs, int):
        values = " ".join([value] * action.nargs)
    else:
        values = {"?": "[{}]", "*": "[{} ...]", "+": "{} ..."}.get(action.nargs or "", "{}").format(value)
    return f"{', '.join(action.option_strings)} {values}".strip()


def _table(actions: list[argparse.Action]) -> str:
    rows = ["| Argument | Meaning |", "|---|---|"]
    for action in actions:
        if action.help != argparse.SUPPRESS and action.dest != "help":
            cells = f"`{_usage(action)}`", (action.help or "") % vars(action)
            rows.append("| {} | {} |".format(*(cell.replace("|", r"\|") for cell in cells)))
    return "\n".join(rows)


def commands() -> Iterator[str]:
    yield "# Commands"
    yield "What `tacitrec COMMAND --help` prints. `python docs/generate.py` writes this page."
    groups: dict[str, str] = {}  # a titled group of flags that commands share is listed once, at the end
    for name, summary, parser in sorted(_commands(build_parser(), "tacitrec", ""), key=lambda each: each[0]):
        positional, flags, *titled = parser._action_groups
        own, links = [*positional._group_actions, *flags._group_actions], []
        for group in titled:
            if groups.setdefault(group.title, _table(group._group_actions)) == _table(group._group_actions):
                anchor = "".join(each for each in group.title.lower() if each.isalnum() or each in " -")
                links.append(f"[{group.title}](#{anchor.replace(' ', '-')})")
            else:
                own += group._group_actions
        needed = [_usage(action) for action in own if action.required or not action.option_strings]
        yield f"## `{name}`"
        yield f"{summary[:1].upper()}{summary[1:]}: `{' '.join([name, *needed])}`"
        yield _table(own)
        if links:
            yield f"It also takes the flags for {' and '.join(links)}."
    for title, table in groups.items():
        yield f"## {title[:1].upper()}{title[1:]}"
        yield table


def pages() -> dict[Path, str]:
    """The text that each generated page should hold."""
    folder = Path(__file__).parent / "reference"
    return {folder / f"{write.__name__}.md": "\n\n".join(write()) + "\n" for write in (api, commands)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")

"""All that a program may rely on, as flat facts. Run with a release's code on the path, it prints them."""

import argparse
import importlib
import inspect
import json
import re
import tempfile
import typing
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from unittest import mock

import tacitrec

STORED = Path(__file__).parent / "released/format-2"
REQUIRED = "required"
SERVER = {  # what the docs of release 47ecb90 show
    "accounts.export": ["accounts_only", "write_export"],
    "accounts.lists": ["import_lists"],
    "audit.audit": ["audit"],
    "config": ["Config"],
    "data.csv_output": ["csv_bytes"],
    "data.read_catalog": ["read_catalog"],
    "data.read_events": ["ReadOptions", "read_events"],
    "evaluation.evaluate": ["Protocol", "evaluate"],
    "experiments": ["Side", "result", "results", "start", "stop"],
    "nightly": ["Report", "read_plan", "run_release"],
    "release": None,  # its __all__
    "training": ["Dataset"],
    "web.app": ["create_app"],
}
READ_RESULTS = ("audit", "evaluate")  # the docs read these functions' results, without naming their classes
PROGRAMS = {
    "tacitrec": "tacitrec_server.commands._main",
    "tacitrec_demo": "tacitrec_demo.__main__",
    "tacitrec_demo.stage": "tacitrec_demo.stage",
}
PROTOCOLS = ("__enter__", "__exit__", "__len__", "__iter__", "__getitem__", "__eq__", "__hash__", "__str__")


def surface():
    """A key is an owner, or `OWNER: what about it`. A default of REQUIRED means that there is none."""
    facts = {}
    with tempfile.TemporaryDirectory() as folder, tacitrec.Recommender(folder) as recommender:
        ranker = tacitrec.Ranker(tacitrec.Bundle.load(STORED / "model.bundle"))
        page = ranker.recommend([])
        made = [recommender, tacitrec.Updater(folder, None), ranker, ranker.bundle, page, page[0]]
        facts |= names("tacitrec", None, {type(each): each for each in made})
    facts |= names("tacitrec.sharing", ["Sharing", "SharingStatus", "Request"], {})
    for module, wanted in SERVER.items():
        facts |= names(f"tacitrec_server.{module}", wanted, {})
    for program, module in PROGRAMS.items():
        facts |= command(program, parser_of(importlib.import_module(module).main))
    facts |= settings(importlib.import_module("tacitrec_server.config").Config())
    app = importlib.import_module("tacitrec_server.web.app").create_app(STORED / "site", page=True)
    for rule in app.url_map.iter_rules():
        facts |= {f"route {re.sub('<.+?>', '*', rule.rule)}: {method}": True for method in rule.methods}
    return facts


def shown(default):
    """In words that hold when a private function is renamed, or a record gains a field."""
    if callable(default):
        return "a function"
    if is_dataclass(default) and default == type(default)():
        return "the default record"
    return repr(default)


def names(path, wanted, instances):
    module = importlib.import_module(path)
    for name in wanted or module.__all__:
        value, owner = getattr(module, name), f"{path}.{name}"
        if not callable(value):
            yield owner, "a value"
            continue
        if not inspect.isclass(value):
            yield from parameters(owner, value)
            if name in READ_RESULTS:
                yield from members(f"{owner}()", typing.get_type_hints(value)["return"])
            continue
        for base in value.__mro__:
            if base.__name__ in (*tacitrec.__all__, "Exception", "Sequence"):
                yield f"{owner}: is a {base.__name__}", True
        if not issubclass(value, Exception):
            yield from parameters(owner, value)
            yield from members(owner, value, instances.get(value))


def members(owner, kind, instance=None):
    """Only an instance shows the attributes that `__init__` sets."""
    declared = [each.name for each in fields(kind)] if is_dataclass(kind) else []
    if declared:
        yield f"{owner}: is a dataclass", True
    for name in {*dir(kind if instance is None else instance), *declared}:
        value = getattr(kind, name, None)
        if name in PROTOCOLS and inspect.isfunction(value):
            yield f"{owner}: has {name}", True
        elif name.startswith("_"):
            continue
        elif name not in declared and (inspect.isfunction(value) or inspect.ismethod(value)):
            yield from parameters(f"{owner}.{name}", value)
        else:
            yield f"{owner}.{name}", "attribute"


def parameters(owner, function):
    yield owner, "callable"
    factories = (
        {each.name: each.default_factory for each in fields(function)} if is_dataclass(function) else {}
    )
    given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(given):
        key = f"{owner}: {each.name}"
        yield f"{key} kind", each.kind.name
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"{key} place", place
        if factories.get(each.name, MISSING) is not MISSING:
            yield f"{key} default", shown(factories[each.name]())
        elif each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{key} default", REQUIRED if each.default is each.empty else shown(each.default)


def parser_of(main):
    """The parser that `main` builds, which is stopped before it parses."""
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.side_effect = SystemExit
        try:
            main([])
        except SystemExit:
            return parse.call_args.args[0]


def command(words, parser):
    owner = f"$ {words}"
    yield owner, "command"
    positional = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, step in action.choices.items():
                yield from command(f"{words} {word}", step)
            continue
        for name in action.option_strings or [f"argument {positional.index(action) + 1}"]:
            key = f"{owner}: {name}"
            yield f"{key} arity", 1 if action.nargs is None else action.nargs
            yield f"{key} default", REQUIRED if action.required else shown(action.default)
            if isinstance(action, argparse._AppendAction):
                yield f"{key} repeats", True
            for numbers, text in (("whole numbers", "2"), ("fractions", "0.5")):
                with suppress(TypeError, ValueError, argparse.ArgumentTypeError):
                    if action.type(text) == float(text):
                        yield f"{key} takes {numbers}", True
            yield from ((f"{key} takes {choice}", True) for choice in action.choices or ["any value"])


def settings(record, prefix=""):
    for each in fields(record):
        value = getattr(record, each.name)
        if is_dataclass(value):
            yield from settings(value, f"{prefix}{each.name}.")
        else:
            yield f"setting {prefix}{each.name} default", shown(value)


if __name__ == "__main__":
    print(json.dumps(surface(), indent=0, sort_keys=True))

"""What a scheduled release reads, where it publishes and what it refuses, and the TOML file that says so."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from tacitrec_server.config import Config
from tacitrec_server.config.toml_file import read_toml
from tacitrec_server.data.options import COLUMN_NAMES, INFER, ReadOptions
from tacitrec_server.errors import InputError
from tacitrec_server.release.collapse import LEAST_SHARE
from tacitrec_shared.format.settings import Reranking

_PATHS = ("site", "keys", "work", "inbox", "items", "forget", "helpfulness", "passphrase_file")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Checks:
    """The first four are the least share of the live bundle's figure that a new one must keep, so 0 passes
    any. `audit_auc` is the most that the audit's strongest attack may reach, and 1 runs no audit. One that
    passed holds for `audit_days`. Raises ValueError for a number out of range."""

    learned_items: float = LEAST_SHARE
    contributors: float = LEAST_SHARE
    catalog: float = LEAST_SHARE
    accuracy: float = 0.8
    audit_auc: float = 0.9
    audit_days: float = 30

    def __post_init__(self) -> None:
        for name in ("learned_items", "contributors", "catalog", "accuracy"):
            _require_number(self, name, 0, 1)
        _require_number(self, "audit_auc", 0.5, 1)
        _require_number(self, "audit_days", 0, math.inf)


@dataclass(frozen=True)
class Plan:
    """Each field is a key of the file that `read_plan` reads. `work` holds what one run leaves for the next.

    Raises ValueError for a number out of range, for nothing to read, and for a folder in the wrong place.
    """

    site: Path
    keys: Path
    work: Path
    events: Sequence[Path] = ()
    inbox: Path | None = None
    items: Path | None = None
    forget: Path | None = None
    helpfulness: Path | None = None
    passphrase_file: Path | None = None
    device: str = "cpu"
    every_days: float = 0
    rollout: float = 100
    rollout_hours: float = 20
    ceiling: float | None = None
    withdrawal_days: float = 2
    reading: ReadOptions = INFER
    training: Config = field(default_factory=Config)
    checks: Checks = field(default_factory=Checks)

    def __post_init__(self) -> None:
        for name in ("every_days", "rollout_hours", "withdrawal_days"):
            _require_number(self, name, 0, math.inf)
        _require_number(self, "rollout", 0.01, 100)
        if self.ceiling is not None:
            _require_number(self, "ceiling", 0.1, math.inf)
        if not isinstance(self.device, str):
            raise ValueError(f'device must be text such as "cuda", not {self.device!r}')
        if not (self.events or self.inbox or self.items):
            raise ValueError("there is nothing to read: give events, inbox or items")
        if self.training.guarantee and not self.items:
            raise ValueError("epsilon needs items: a list taken from the events would give them away")
        private = [("keys", self.keys), ("work", self.work), ("inbox", self.inbox), ("forget", self.forget)]
        private += [("passphrase_file", self.passphrase_file), *(("events", path) for path in self.events)]
        for name, path in private:
            if path and path.resolve().is_relative_to(self.site.resolve()):
                raise ValueError(f"{name} is inside the site {self.site}, where anyone could fetch it")
        for path in self.events:
            if self.work.resolve().is_relative_to(path.resolve()):
                raise ValueError(f"work is inside {path}, so its files would be read as events")


def read_plan(path: Path) -> Plan:
    """From TOML, with paths relative to the file. Raises InputError, which names the key, and OSError."""
    values = read_toml(path)
    try:
        return _plan(values, path)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _plan(values: dict[str, Any], file: Path) -> Plan:
    def resolved(name: str, text: Any) -> Path:
        if not isinstance(text, str) or not text or "\0" in text:
            raise ValueError(f"{name} must be a path in quotes, not {text!r}")
        if any(escaped in text for escaped in "\b\t\n\f\r"):  # as "logs\new.csv" is read
            raise ValueError(
                f"{name} has a \\ that is read as an escape. Write it with /, or in 'single quotes'"
            )
        return file.parent / Path(text).expanduser()

    values = {"work": f"{file.stem}.work", **_known(values, Plan, "")}
    if missing := [name for name in ("site", "keys") if name not in values]:
        raise ValueError(f'{missing[0]} is missing. Add a line such as {missing[0]} = "{missing[0]}"')
    values |= {name: resolved(name, values[name]) for name in _PATHS if name in values}
    values["events"] = [resolved("events", each) for each in _listed(values.get("events", []))]
    training = _known(values.get("training", {}), Config, "training")
    reranking = Reranking(**_known(training.pop("reranking", {}), Reranking, "training.reranking"))
    values["training"] = config = Config(**training, reranking=reranking)
    if config.guarantee and (idle := sorted(training.keys() & {"privacy", "min_support"})):
        raise ValueError(f"{idle[0]} has no effect with epsilon")
    values["reading"] = _reading(_known(values.get("reading", {}), ReadOptions, "reading"))
    values["checks"] = Checks(**_known(values.get("checks", {}), Checks, "checks"))
    return Plan(**values)


def _known(values: Any, record: Any, table: str) -> dict[str, Any]:
    """Raises ValueError for a key that `record` lacks, with where it belongs or what may be meant."""
    if not isinstance(values, dict):
        raise ValueError(f"{table} must be a table, under the line [{table}], not {values!r}")
    names = _names(record)
    for key in sorted(set(values) - set(names)):
        tables = {"reading": ReadOptions, "training": Config, "checks": Checks}
        homes = {"above the first table": Plan, "under [training.reranking]": Reranking}
        homes = {f"under [{name}]": each for name, each in tables.items()} | homes
        home = next((where for where, each in homes.items() if key in _names(each)), "")
        near = get_close_matches(key, names, 1, 0.7)
        advice = f"Did you mean {near[0]}?" if near else f"The keys there are {', '.join(names)}"
        place = f"in [{table}]" if table else "at the top"
        raise ValueError(f"there is no key {key!r} {place}. {f'It goes {home}' if home else advice}")
    return dict(values)


def _names(record: Any) -> list[str]:
    return [each.name for each in fields(record)]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _one_of(*choices: str) -> tuple[str, Callable[[Any], bool]]:
    return f"one of {', '.join(choices)}", lambda value: value in choices


def _names_columns(value: Any) -> bool:
    pairs = value.items() if isinstance(value, dict) else [("", None)]
    return all(name in COLUMN_NAMES and type(header) in (str, int) for name, header in pairs)


_LISTS = ("sheets", "skip", "text", "publish")
_READING: Mapping[str, tuple[str, Callable[[Any], bool]]] = {
    "scale": (
        "two numbers, such as [1, 5]",
        lambda value: len(_listed(value)) == 2 and all(map(_is_number, value)),
    ),
    "actions": (
        "a table of weights, such as { share = 2 }",
        lambda value: isinstance(value, dict) and all(map(_is_number, value.values())),
    ),
    "columns": (f"a table that gives headers to some of {', '.join(COLUMN_NAMES)}", _names_columns),
    "kind": _one_of("stars", "counts", "clicks"),
    "decimal": _one_of("point", "comma"),
    "date_order": _one_of("dmy", "mdy", "ymd"),
    **dict.fromkeys(("like", "unrated"), ("a number", _is_number)),
    **dict.fromkeys(("header", "fold"), ("true or false", lambda value: isinstance(value, bool))),
    **dict.fromkeys(("separator", "tag_separator", "encoding"), ("text in quotes", _is_text)),
    **dict.fromkeys(_LISTS, ("a list of text", lambda value: all(map(_is_text, _listed(value))))),
}


def _reading(values: dict[str, Any]) -> ReadOptions:
    for name, value in values.items():
        expected, fits = _READING[name]
        if not fits(value):
            raise ValueError(f"reading.{name} must be {expected}, not {value!r}")
        if name in _LISTS:
            values[name] = _listed(value)
        elif name.endswith("separator"):
            values[name] = _SEPARATORS.get(value, value)
        elif name == "columns":
            values[name] = {column: str(header) for column, header in value.items()}
        elif name == "scale":
            values[name] = tuple(map(float, value))
    return ReadOptions(**values)


def _require_number(record: object, name: str, least: float, most: float) -> None:
    value = getattr(record, name)
    if type(value) not in (int, float) or not least <= value <= most:
        span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise ValueError(f"{name} must be a number {span}, not {value!r}")

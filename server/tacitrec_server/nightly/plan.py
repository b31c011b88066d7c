"""What a scheduled release reads, where it publishes and what it refuses, and the TOML file that says so."""

from collections.abc import Sequence
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, InstanceOf, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from tacitrec_server.config import Config
from tacitrec_server.config.toml_file import explained, read_toml
from tacitrec_server.data.options import COLUMN_NAMES, INFER, Query, ReadOptions
from tacitrec_server.errors import InputError
from tacitrec_server.release.collapse import LEAST_SHARE
from tacitrec_shared.format.settings import Reranking

_RULES = ConfigDict(extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
_Share = Annotated[float, Field(strict=True, ge=0, le=1)]
_Span = Annotated[float, Field(strict=True, ge=0, le=100_000)]
_PATHS = ("site", "keys", "work", "inbox", "forget", "helpfulness", "passphrase_file")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True, config=_RULES)
class Checks:
    """The least share of the live bundle's figure that a new one must keep. A share of 0 passes any.

    Only `catalog` applies to a private site, where no figure of the events may decide what is published.

    Args:
        learned_items: Of its learned items.
        contributors: Of its contributors.
        catalog: Of its described items.
        accuracy: Of the nDCG of its default page.
    """

    learned_items: _Share = LEAST_SHARE
    contributors: _Share = LEAST_SHARE
    catalog: _Share = LEAST_SHARE
    accuracy: _Share = 0.8


@dataclass(frozen=True, config=_RULES)
class Plan:
    """The config of `tacitrec release`. Raises ValueError for a wrong value, or a folder in the wrong place.

    Args:
        site: The folder that is served.
        keys: The folder of its keys.
        work: A private folder for the tally and for what else one run leaves to the next. Back it up.
        events: Files, folders and queries.
        inbox: The collector's inbox, which need not exist yet.
        items: The catalog.
        forget: A file of the ids of users who have withdrawn.
        helpfulness: The output of `tacitrec votes`.
        passphrase_file: It holds the keys' passphrase.
        every_days: The least time between new models.
        rollout: The percentage of devices that get a new model first.
        rollout_hours: After this long, the next run gives it to all.
        ceiling: The most ε that anyone pays in any 365 days. By default it is the site's, which starts at 8.
        withdrawal_days: With privacy off, the longest that a withdrawal waits.
        reading: How to read the events and the items.
        training: The settings of the model.
        checks: When to refuse.
    """

    site: Path
    keys: Path
    work: Path
    events: Sequence[Path | InstanceOf[Query]] = ()
    inbox: Path | None = None
    items: Path | InstanceOf[Query] | None = None
    forget: Path | None = None
    helpfulness: Path | None = None
    passphrase_file: Path | None = None
    every_days: _Span = 0
    rollout: Annotated[float, Field(strict=True, ge=0.01, le=100)] = 100
    rollout_hours: _Span = 20
    ceiling: Annotated[float, Field(strict=True, ge=0.1, allow_inf_nan=True)] | None = None
    withdrawal_days: _Span = 2
    reading: ReadOptions = INFER
    training: Config = field(default_factory=Config)
    checks: Checks = field(default_factory=Checks)

    def __post_init__(self) -> None:
        if not (self.events or self.inbox or self.items):
            raise ValueError("there is nothing to read: give events, inbox or items")
        if self.inbox and not self.items:
            raise ValueError("inbox needs items, since anyone can name any item to a collector")
        if unknown := sorted(set(self.reading.columns) - set(COLUMN_NAMES)):
            raise ValueError(f"reading.columns has {unknown[0]!r}, and takes {', '.join(COLUMN_NAMES)}")
        logs = [path for path in self.events if isinstance(path, Path)]
        private = [
            (name, getattr(self, name)) for name in ("keys", "work", "inbox", "forget", "passphrase_file")
        ]
        for name, path in (*private, *(("events", path) for path in logs)):
            if path and path.resolve().is_relative_to(self.site.resolve()):
                raise ValueError(f"{name} is inside the site {self.site}, where anyone could fetch it")
        for path in logs:
            if self.work.resolve().is_relative_to(path.resolve()):
                raise ValueError(f"work is inside {path}, so its files would be read as events")


_TABLES: dict[str, Any] = {"reading": ReadOptions, "training": Config, "checks": Checks, "": Plan}
_TABLES["training.reranking"] = Reranking


def read_plan(path: Path) -> Plan:
    """Read the config of `tacitrec release`. Raises InputError, which names the key, or OSError.

    Args:
        path: A TOML file. The paths in it are relative to it.
    """
    values = {"work": f"{path.stem}.work", **read_toml(path)}
    try:
        values |= {name: _path(path, name, values[name]) for name in _PATHS if name in values}
        values["events"] = _sources(path, values, "events", "query")
        if len(items := _sources(path, values, "items", "items_query")) > 1:
            raise ValueError("items must be one file, folder or URL")
        values["items"] = items[0] if items else None
        if isinstance(reading := values.get("reading"), dict):
            values["reading"] = {name: _as_flag_gives(name, value) for name, value in reading.items()}
        return TypeAdapter(Plan).validate_python(values)
    except ValidationError as error:
        raise InputError(f"{path}: {explained(error, _TABLES)}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _path(file: Path, name: str, text: Any) -> Path:
    if not isinstance(text, str) or not text or "\0" in text:
        raise ValueError(f"{name} must be a path in quotes, not {text!r}")
    if any(escaped in text for escaped in "\b\t\n\f\r"):  # TOML reads "logs\new.csv" so.
        raise ValueError(f"{name} has a \\ that is read as an escape. Write it with /, or in 'single quotes'")
    return file.parent / Path(text).expanduser()


def _sources(file: Path, values: dict[str, Any], name: str, query: str) -> list[Path | Query]:
    """Each is a path, or a URL with the SQL that the key `query` gives. No message shows a URL's password."""
    given, sql = _listed(values.get(name, [])), values.pop(query, None)
    urls = [each for each in given if isinstance(each, str) and "://" in each]
    if bool(urls) != isinstance(sql, str) or not all(url.startswith("postgres") for url in urls):
        raise ValueError(f'a postgresql:// URL for {name} and {query} = "SELECT …" go together')
    return [Query(each, sql) if each in urls else _path(file, name, each) for each in given]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _as_flag_gives(name: str, value: Any) -> Any:
    if name in ("sheets", "skip", "text", "publish"):
        return _listed(value)
    return _SEPARATORS.get(value, value) if name.endswith("separator") and isinstance(value, str) else value

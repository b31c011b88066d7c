"""Where rows come from, and what the operator can say about them where they alone are ambiguous."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from tacitrec_server.errors import InputError

Kind: TypeAlias = Literal["stars", "counts", "clicks"]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
Decimal: TypeAlias = Literal["point", "comma"]
TimeUnit: TypeAlias = Literal["seconds", "milliseconds"]
COLUMN_NAMES = ("user", "item", "rating", "action", "time", "id", "title", "tags", "expires")


@dataclass(frozen=True)
class Query:
    """Rows from PostgreSQL.

    Args:
        url: Such as `postgresql://user:password@host/database`. It is never shown.
        sql: One SELECT, which runs in a read-only transaction.
    """

    url: str = field(repr=False)
    sql: str

    def __str__(self) -> str:
        return "the PostgreSQL query"


@runtime_checkable
class DataFrame(Protocol):
    """A pandas or polars frame, or an Arrow table."""

    def __arrow_c_stream__(self, requested_schema: None = None) -> object: ...


Source: TypeAlias = str | PathLike[str] | Query | DataFrame
Opened: TypeAlias = Path | Query | DataFrame
Sources: TypeAlias = Source | Sequence[Source]  # read as one table


@dataclass(frozen=True)
class ReadOptions:
    """How to read the files. Each field is a flag of `tacitrec check`, and what is left out is inferred.

    `actions` adds to the default weights. `columns` maps one of `COLUMN_NAMES` to a header in the
    file, to a position from 1, or to "" for no column. One set of options serves the events and the items.
    `skip` holds conditions on events, such as "Quantity<0". `publish` names the catalog's further columns.
    `text` names the columns to keep as written. `time_unit` is that of times written as numbers.
    """

    scale: tuple[float, float] | None = None
    like: float | None = None
    actions: Mapping[str, float] = field(default_factory=dict)
    kind: Kind | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: Decimal | None = None
    date_order: DateOrder | None = None
    sheets: Sequence[str] = ()
    skip: Sequence[str] = ()
    unrated: float | None = None
    tag_separator: str | None = None
    text: Sequence[str] = ()
    fold: bool = False
    publish: Sequence[str] | None = None
    time_unit: TimeUnit | None = None


INFER = ReadOptions()


def listed(sources: Sources) -> list[Opened]:
    """One source or several as a list, with each path as a `Path`."""
    found = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not all(isinstance(each, str | PathLike | Query | DataFrame) for each in found):
        raise InputError(
            "give a path, a pandas or polars frame, an Arrow table or a Query, or a list of them"
        )
    if any(isinstance(each, str) and "://" in each for each in found):
        raise InputError("a URL is not a path. For PostgreSQL, give Query(url, sql)")
    return [each if isinstance(each, Query | DataFrame) else Path(each) for each in found]  # type: ignore[arg-type]


def name_of(sources: Sources) -> str:
    """What messages call these sources."""
    first, *rest = listed(sources) or [Path("an empty list")]
    name = "the data frame" if isinstance(first, DataFrame) else str(first)
    return f"{name} and {len(rest):,} more" if rest else name

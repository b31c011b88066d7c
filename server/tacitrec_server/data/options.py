"""What the operator can say about a file, where the file alone is ambiguous."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["stars", "counts", "clicks"]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
Decimal: TypeAlias = Literal["point", "comma"]
Paths: TypeAlias = Path | Sequence[Path]  # files or folders, read as one table
COLUMN_NAMES = ("user", "item", "rating", "action", "time", "id", "title", "tags", "expires")


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a flag of `tacitrec check`. What is left out is inferred from the file.

    `actions` adds to the default weights. `columns` maps one of `COLUMN_NAMES` to a header in the
    file, to a position from 1, or to "" for no column. One set of options serves the events and the items.
    `skip` holds conditions on events, such as "Quantity<0". `publish` names the catalog's further columns.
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


INFER = ReadOptions()


def flag(name: str, value: str) -> str:
    """A flag for a message, quoted so that it can be pasted."""
    return f"--{name} {shlex.quote(value)}"

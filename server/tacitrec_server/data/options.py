"""What the operator can say about a file, where the file alone is ambiguous."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["stars", "counts", "clicks"]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
Decimal: TypeAlias = Literal["point", "comma"]
COLUMN_NAMES = ("user", "item", "rating", "action", "time", "id", "title", "tags", "expires")


@dataclass(frozen=True)
class ReadOptions:
    """Each field is a flag of `tacitrec check`. What is left out is inferred from the file.

    `actions` adds to the default weights. `columns` maps one of `COLUMN_NAMES` to a header in the
    file, to a position from 1, or to "" for no column. One set of options serves the events and the items.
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


INFER = ReadOptions()

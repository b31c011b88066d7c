"""What spreadsheets and data frames do to ids. Apart from a whole number's `.0`, ids are opaque."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from tacitrec_server.data.times import DATE
from tacitrec_server.errors import Option

ID_COLUMNS = ("user", "account", "item", "id")
# What R, pandas, SQL and spreadsheets write for a missing value.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "NaN", "nan", "NaT", "\\N", "-")
TOTALS = ("total", "totals", "grand total", "sum")
# The id cannot be recovered from these, and different people or items would be merged under them.
DESTROYED = {
    "is a spreadsheet's or database's mark for no value": re.compile(
        r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!)|\\N"
    ),
    "was rounded by a spreadsheet. Export the column again, as text": re.compile(r"\d[.,]\d+[Ee]\+\d\d"),
    "is a list. Export a row for each of its entries": re.compile(
        r"""\[(["'].*["']|[-\d., ]*)\]|\{[^:]*,[^:]*\}"""
    ),
}
# Folded headers of columns that name a person, or one person's order.
PERSON = "user|customer|member|visitor|client|buyer|shopper|reviewer|rater|subscriber|account|person"
PERSONAL = re.compile(
    rf".*({PERSON})(ids?|no|number|key|code|token|(first|last|full)?name|address|phone)|{PERSON}|uid|invoice"
    r"|.*email(address)?|.*phonenumber|ip(address)?|(invoice|order|receipt|session|transaction)(id|no|number)"
    r"|(billing|billto|shipping|shipto|delivery|recipient)((first|last)?name|address\w*|street|zip|phone)"
)
FLOAT = re.compile(r"-?[0-9]+\.0")
_UNLIKE_IDS = {"dates": DATE, "measurements, as in a matrix of ratings": re.compile(r"-?\d{1,3}\.\d{1,17}")}
_GROUPED = re.compile(r"[0-9]{1,3}([,. \u00a0\u202f][0-9]{3})*")


def mostly(form: re.Pattern[str], texts: Collection[str]) -> bool:
    """Whether more than half of the texts have this form."""
    return 2 * len(list(filter(form.fullmatch, texts))) > len(texts)


def whole(id_: str) -> str:
    """Without the `.0` that a data frame gives a whole number."""
    return id_[:-2] if id_.endswith(".0") and FLOAT.fullmatch(id_) else id_


def loosely(id_: str) -> str:
    """What is left of an id when a spreadsheet or a typist has changed its case, zeros or separators."""
    key = unicodedata.normalize("NFKC", whole(id_)).casefold()
    return (re.sub(r"\D", "", key) if _GROUPED.fullmatch(key) else key).lstrip("0")


def id_warnings(ids: Sequence[str], remedy: str) -> Iterator[str]:
    """Signs of damage among these distinct ids, which could also be meant. `remedy` is for missing ids."""
    if not (words := [id_ for id_ in ids if id_ and not (id_.isascii() and id_.isdecimal())]):
        return
    if missing := list(filter(frozenset(MISSING).__contains__, words)):
        yield f"{missing[0]!r} is read as an id. If it stands for none, {remedy}"
    for what, form in _UNLIKE_IDS.items():
        if mostly(form, ids):
            yield f"ids such as {words[0][:60]!r} look like {what}. {Option('columns')} names other columns"
    if all(_GROUPED.fullmatch(id_) for id_ in ids if id_):
        yield f"{words[0]!r} is read as written. If that is a thousands separator, export the ids as text"
    keys = list(map(str.casefold, map(partial(unicodedata.normalize, "NFKC"), ids)))
    first: dict[str, str] = {}
    for id_, key in zip(ids, keys, strict=True) if len(set(keys)) < len(keys) else ():
        if first.setdefault(key, id_) != id_:
            yield f"{first[key][:60]!a} and {id_[:60]!a} look alike, and are read as two different ids"
            return

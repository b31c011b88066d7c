"""Dates and epochs as seconds since 1970. A time with no zone is in UTC."""

import re
from datetime import UTC, datetime

import numpy as np

from tacitrec_server.data.database import Database, distinct_text
from tacitrec_server.data.numbers import Parsed
from tacitrec_server.data.options import DateOrder
from tacitrec_shared.arrays import Floats

_DAY = 86_400
_SERIAL_1970, _SERIAL_2100 = 25_569, 73_051  # spreadsheets count days from 1899-12-30
_LAST = 253_402_300_800  # the end of the year 9999
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)?)?"
_CLOCK = (
    r"(?i)^(.*?)(?:(?:T|[ ,:]+(?:at )?)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:Z|UTC|GMT)? ?(?:([+-])(\d\d):?(\d\d)?)?( \d{4})?)?$"
)
_MONTHS = (  # calendar.month_name would follow the locale
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october",
    "november", "december",
)  # fmt: skip
_FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\bof\b|[年月日]")
_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")


def from_epochs(numbers: Floats) -> tuple[Floats, str]:
    """Times written as numbers, `(rows,)`, and the name of their form. Their size tells the unit."""
    known = numbers[~np.isnan(numbers)]
    if not len(known):
        return numbers, ""
    low, high = known.min(), known.max()
    if low >= _SERIAL_1970 and high < _SERIAL_2100:
        return np.round((numbers - _SERIAL_1970) * _DAY), "spreadsheet day numbers"
    for unit in (1, 1_000_000):
        if 1900_01_01 * unit <= low and high < 2200_00_00 * unit:
            days, clock = np.divmod(numbers, unit)
            distinct, which = np.unique(np.nan_to_num(days, nan=1970_01_01), return_inverse=True)
            starts = np.array([_midnight(d // 10000, d // 100 % 100, d % 100) for d in map(int, distinct)])
            if np.isnan(starts).mean() < 0.5:
                seconds = clock // 10000 * 3600 + clock // 100 % 100 * 60 + clock % 100
                return starts[which] + seconds, "digits, year first"
    seconds, unit_name = numbers.copy(), "seconds"
    for name in ("milliseconds", "microseconds", "nanoseconds"):
        if (large := np.abs(seconds) >= 1e11).any():  # as seconds, past the year 5000
            seconds[large] /= 1000
            unit_name = name
    seconds[np.abs(seconds) >= _LAST] = np.nan
    return seconds, f"{unit_name} since 1970"


def parse_dates(db: Database, column: str, order: DateOrder | None) -> Parsed:
    """The written dates in a column of `cells`. One clear date, such as 13/02/2024, settles the others."""
    found = db.sql(f"""
        SELECT coalesce(CASE WHEN iso THEN epoch(TRY_CAST(text AS TIMESTAMPTZ)) END, 'nan') AS seconds,
            text != '' AND NOT iso AS other
        FROM (SELECT {column} AS text, regexp_full_match({column}, '{_ISO}') AS iso FROM cells)
        """).fetchnumpy()
    seconds, other = np.array(found["seconds"]), np.asarray(found["other"])
    ambiguous = np.zeros(len(seconds), bool)
    if not other.any():
        return Parsed(seconds, ambiguous, "ISO dates")

    # The clock is read in SQL. Days are few, so each distinct one is read in Python.
    db.execute(f"""
        CREATE OR REPLACE TABLE dates AS
        SELECT p.day || p.year AS day, CASE WHEN hour > 23 OR hour > 12 AND p.half != '' OR minute > 59
            OR second >= 61 THEN 'nan'::DOUBLE ELSE
            3600 * (CASE lower(p.half) WHEN 'a' THEN hour % 12 WHEN 'p' THEN hour % 12 + 12 ELSE hour END)
            + 60 * minute + second
            - (p.sign || '1')::INT * (3600 * ('0' || p.zh)::INT + 60 * ('0' || p.zm)::INT) END AS clock
        FROM (
            SELECT p, ('0' || p.h)::INT AS hour, ('0' || p.m)::INT AS minute,
                ('0' || replace(p.s, ',', '.'))::DOUBLE AS second
            FROM (
                SELECT regexp_extract(regexp_replace({column}, '[\\s\u00a0\u202f]+', ' ', 'g'), '{_CLOCK}',
                    ['day', 'h', 'm', 's', 'half', 'sign', 'zh', 'zm', 'year']) AS p
                FROM cells WHERE {column} != '' AND NOT regexp_full_match({column}, '{_ISO}')))""")
    days, which = distinct_text(db, "dates", "day")
    readings = {name: np.array([_day(text, name) for text in days]) for name in _ORDERS}
    readable = {name: np.count_nonzero(~np.isnan(starts)) for name, starts in readings.items()}
    # 01/02/03 with the year first is rare enough to be taken only when nothing else fits.
    fitting = [name for name in _ORDERS[:2] if readable[name] == max(readable.values())] or ["ymd"]
    if order:
        fitting = [order]
    elif all(text.count(".") >= 2 for text in days):
        fitting = fitting[:1]  # the countries that write 01.02.2024 put the day first
    starts = readings[fitting[0]]
    doubtful = ~np.isnan(starts) & (starts != readings[fitting[-1]])
    clock = np.asarray(db.sql("SELECT clock FROM dates").fetchnumpy()["clock"])
    seconds[other] = np.where(doubtful, np.nan, starts)[which] + clock
    ambiguous[other] = doubtful[which]
    db.execute("DROP TABLE dates")
    first = {"dmy": "day", "mdy": "month", "ymd": "year"}[fitting[0]]
    return Parsed(seconds, ambiguous, f"dates, {first} first" if len(set(readable.values())) > 1 else "dates")


def _day(text: str, order: DateOrder) -> float:
    """The start of a day, or NaN. `order` applies where neither a month's name nor a leading year decides."""
    parts = re.findall(r"[0-9]+|[^\W\d_]+", _FILLER.sub(" ", text.lower()))
    numbers = [part for part in parts if part.isascii() and part.isdecimal() and len(part) <= 4]
    months = [n + 1 for part in parts for n, name in enumerate(_MONTHS) if part[2:] and name.startswith(part)]
    if len(parts) != 3 or len(numbers) + len(months) != 3 or len(months) > 1:
        return np.nan
    if months:
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        month = str(months[0])
    else:
        if len(numbers[0]) == 4:
            order = "ymd"
        year, month, day = (numbers[order.index(letter)] for letter in "ymd")
    if len(year) not in (2, 4) or len(day) > 2:
        return np.nan
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX strptime does
    return _midnight(century + int(year), int(month), int(day))


def _midnight(year: int, month: int, day: int) -> float:
    try:
        return datetime(year, month, day, tzinfo=UTC).timestamp()
    except ValueError:
        return np.nan

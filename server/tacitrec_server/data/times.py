"""Dates and epochs as seconds since 1970. A time with no zone is in UTC."""

import re
from datetime import datetime
from functools import partial
from itertools import compress

import numpy as np
from dateutil import parser

from tacitrec_server.data.database import Database, distinct_text
from tacitrec_server.data.numbers import Parsed
from tacitrec_shared.arrays import Floats

DAY = 86_400
AROUND_1970 = 1e8  # seconds, or 1973. Smaller numbers are more likely counters or prices than times
_MONTH = r"(?<![a-z])(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NUMERIC = re.compile(r"(?:\w+day,? |[A-Za-z]{3},? )?(\d{1,4})([-/. 年])[ ]?(\d\d?)[-/. 月][ ]?(\d{1,4})")
DATE = re.compile(rf"(?i)({_NUMERIC.pattern}|\d{{8}}T|.{{0,20}}{_MONTH}.{{0,7}}\d\d).{{0,70}}")
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)?)?"
_DIGITS = r"(19|2[01])\d{6}(\d{6})?(\.0)?"
_CLOCK = r"^(.*?)[T ,:]+(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(.*)$"
# A zone's name beside its offset, which dateutil would take for the POSIX form with the opposite sign.
_NOISE = re.compile(r"\(.*\)$|(GMT|UTC)(?= ?[+-]\d)|(?<=[+-]\d{4}) \S*[A-Z]+$|[年月日]|^\w+day,?")
_SERIAL_1970, _SERIAL_2100 = 25_569, 73_051  # spreadsheets count days from 1899-12-30
_LAST = 253_402_300_800  # the end of the year 9999


def from_numbers(seconds: Floats, unit: str | None) -> Parsed:
    """Times written as numbers, converted in place. Unless the `unit` is given, each one's own size tells it.

    Dates such as 20240131 are left NaN. A counter passes through their range, and through that of a
    spreadsheet's days, so both are ambiguous beside several small numbers.
    """
    if unit:
        return Parsed(seconds / (1 if unit == "seconds" else 1000), np.zeros(len(seconds), bool), unit)
    serial, form = (seconds >= _SERIAL_1970) & (seconds < _SERIAL_2100), "seconds since 1970"
    digits = ((seconds >= 19e6) & (seconds < 22e6)) | ((seconds >= 19e12) & (seconds < 22e12))
    seconds[digits] = np.nan
    for name in ("milliseconds", "microseconds", "nanoseconds"):
        if (large := np.abs(seconds) >= 1e11).any():  # as seconds, past the year 5000
            np.divide(seconds, 1000, out=seconds, where=large)
            form = f"{name} since 1970"
    seconds[np.abs(seconds) >= _LAST] = np.nan
    small = seconds[(seconds > 0) & (seconds < AROUND_1970) & ~serial]
    seconds[serial] = np.round((seconds[serial] - _SERIAL_1970) * DAY)
    ambiguous = (serial | digits) & bool((small != small[:1]).any())
    return Parsed(seconds, ambiguous, "spreadsheet day numbers" if serial.any() else form)


def parse_dates(db: Database, column: str, order: str | None) -> Parsed:
    """The written dates in a column of `cells`. 01/02/2024 takes the order of clear dates that agree."""
    other = f"{column} != '' AND NOT regexp_full_match({column}, '{_ISO}|[-+0-9.,]{{1,7}}|[0-9]+[.,]?[0-9]*')"
    found = db.sql(f"""
        SELECT coalesce(CASE WHEN regexp_full_match(text, '{_ISO}') THEN epoch(TRY_CAST(text AS TIMESTAMPTZ))
            WHEN regexp_full_match(text, '{_DIGITS}')
            THEN epoch(try_strptime(rpad(replace(text, '.0', ''), 14, '0'), '%Y%m%d%H%M%S')) END, 'nan'),
            other
        FROM (SELECT {column} AS text, {other} AS other FROM cells)""").fetchnumpy()
    seconds, written = map(np.asarray, found.values())
    if not written.any():
        return Parsed(seconds, written, "ISO dates")

    # Most of each clock is set aside, which leaves dateutil a few distinct texts for each day.
    db.execute(f"""
        CREATE OR REPLACE TABLE dates AS
        SELECT CASE WHEN p.h = '' THEN text ELSE concat(p.day, ' ', hour - later, ':00', p.rest) END AS text,
            3600 * later + 60 * ('0' || p.m)::INT + ('0' || replace(p.s, ',', '.'))::DOUBLE AS rest
        FROM (SELECT regexp_replace({column}, '[\\s\u00a0\u202f]+', ' ', 'g') AS text,
            regexp_extract(text, '{_CLOCK}', ['day', 'h', 'm', 's', 'rest']) AS p,
            ('0' || p['h'])::INT AS hour, greatest(hour % 12 - 1, 0) AS later FROM cells WHERE {other})""")
    texts, which = distinct_text(db, "dates", "text")
    orders = [order] if order else ["dmy", "mdy"]
    readings = np.array([[_moment(text, each, bool(order)) for text in texts] for each in orders])
    readable = ~np.isnan(readings)
    fits = (readable == readable.any(axis=0)).all(axis=1)
    starts = readings[fits.argmax()]
    doubtful = readable.any(axis=0) & (readings[0] != readings[-1]) & (fits.sum() != 1)
    rest = np.asarray(db.sql("SELECT rest FROM dates").fetchnumpy()["rest"])
    ambiguous = np.zeros(len(seconds), bool)
    seconds[written], ambiguous[written] = np.where(doubtful, np.nan, starts)[which] + rest, doubtful[which]
    first = {"d": "day", "m": "month", "y": "year"}[orders[fits.argmax()][0]]
    either = (readable.all(axis=0) & (readings[0] != readings[-1])).any()
    clues = [*compress(("dmy", "mdy", "either"), (not fits[-1], not fits[0], either))]
    return Parsed(seconds, ambiguous, f"dates, {first} first" if fits.sum() == 1 else "dates", clues)


def _moment(text: str, order: str, stated: bool) -> float:
    """NaN unless `text` has a year, a month and a day, in this order where it leaves that open."""
    if not DATE.fullmatch(text):
        return np.nan
    if numeric := _NUMERIC.match(text):
        # The countries that write 01.02.2024 put the day first.
        order = "ymd" if len(numeric[1]) == 4 else "dmy" if numeric[2] == "." and not stated else order
    dayfirst, yearfirst = bool(numeric) and order == "dmy", order == "ymd"
    parse = partial(parser.parse, dayfirst=dayfirst, yearfirst=yearfirst, tzinfos=_offset)
    try:
        moment, again = (parse(_NOISE.sub(" ", text), default=datetime(n, n, n)) for n in (1, 3))  # noqa: DTZ001
        # dateutil fills in what is missing, and swaps a month past 12 with the day.
        swapped = numeric and moment.month != int(numeric[1 if order == "mdy" else 3])
        return np.nan if moment != again or swapped else moment.timestamp()
    except (ValueError, OverflowError):
        return np.nan


def _offset(zone: str | None, seconds: int | None) -> int:
    if zone and seconds is None:
        raise ValueError(f"{zone} names several zones")
    return seconds or 0

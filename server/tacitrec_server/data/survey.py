"""A quick pass over a large items file, so that one past a limit is refused before it is read.

Rows are counted and not parsed. Where in doubt the count is low, and reading the file settles it.
"""

import glob
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

import duckdb
import numpy as np

from tacitrec_server.data.database import connect
from tacitrec_server.data.delimited import BREAK, CELL, staged_text
from tacitrec_server.data.layout import MAX_WORKBOOK, Schema
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.sources import (
    BLANKS,
    JSON_START,
    decoded,
    delimited_layout,
    list_files,
    literal,
    open_source,
    unzipped,
)
from tacitrec_server.errors import InputError
from tacitrec_shared.arrays import Ints
from tacitrec_shared.format.catalog import MAX_ITEMS

_SMALL = 100_000  # bytes. Reading so small a file is quick, however it is packed
_PIECE, _PIECES = 2**15, 32  # a sample has at most so many pieces, of about so many bytes
_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_ROW_END = b"</row>"
_QUOTE, _NEWLINE = b'"\n'
# The bytes that surely start a character that is no padding and no separator.
_SOLID = np.array([chr(n).isalnum() if n < 0x80 else n >= 0xC3 and n not in (0xE2, 0xE3) for n in range(256)])


@dataclass(frozen=True)
class Stretch:
    """A further `rows` rows, of `size` bytes unpacked, which end at the share `reached` of the bytes on disk.

    `sample` writes a short file of rows from all through this file's stretches since it was last called.
    """

    rows: int
    size: int = 0
    sample: Callable[[Path], None] | None = None
    reached: float = 1


def survey(path: Path, schema: Schema, options: ReadOptions, scratch: Path) -> Generator[Stretch, None, None]:
    """Ends early at any fault, which is left for the reader to name."""
    with suppress(InputError, OSError, EOFError, UnicodeError, zlib.error, zipfile.BadZipFile, duckdb.Error):
        sizes = {file: file.stat().st_size for file, _ in list_files(path)}
        done, total = 0, sum(sizes.values())
        for file in sizes if total > _SMALL else ():
            with file.open("rb") as opened:
                magic = opened.peek(4)[:4]
                if magic == b"PAR1":
                    whole = _parquet(file, schema, options, scratch)
                    yield replace(whole, reached=(done + sizes[file]) / total)
                elif magic == b"PK\x03\x04":
                    yield _workbook(file)
                elif (stream := unzipped(opened)) is not opened or total > 2 * MAX_ITEMS:  # two bytes a row
                    for stretch in _text(file, stream, schema, options):
                        yield replace(stretch, reached=(done + opened.tell()) / total)
            done += sizes[file]


def _text(path: Path, stream: IO[bytes], schema: Schema, options: ReadOptions) -> Iterator[Stretch]:
    with decoded(path, stream, options) as (encoding, first, rest):
        blocks, head, tail, glue = chain([first], rest), "", "", ""
        counts: Iterator[tuple[int, str]]
        if not JSON_START.match(first):
            separator, layout = delimited_layout(path, first, schema, options)
            *above, below = first.split("\n", len(layout.above))
            head = "".join(f"{line}\n" for line in above)
            counts = (_delimited(block, separator, above) for block in chain([below], rest))
        elif first.lstrip().startswith("["):
            counts, head, tail, glue = _json_array(blocks), "[", "]", ",\n"
        else:
            counts = map(_json_lines, blocks)
        pieces: list[str] = []

        def sample(out: Path) -> None:
            chosen = filter(None, pieces[:: len(pieces) // _PIECES + 1])
            out.write_text(head + glue.join(chosen) + tail, encoding, newline="")
            pieces.clear()

        done = 0
        for rows, piece in counts:
            pieces.append(piece)
            yield Stretch(rows, stream.tell() - done, sample)
            done = stream.tell()


def _delimited(block: str, separator: str, above: Sequence[str]) -> tuple[int, str]:
    """How many rows are neither blank nor among the lines `above` the table, and the first few rows."""
    data = b"\n" + block.removesuffix("\n").encode() + b"\n"
    repeats = sum(data.count(f"\n{line}\n".encode()) for line in set(above) if line.strip(BLANKS + separator))
    codes = np.frombuffer(data, np.uint8)
    ends, quotes = np.flatnonzero(codes == _NEWLINE), np.flatnonzero(codes == _QUOTE)
    opening = np.isin(codes[quotes - 1], list(f'\n "{separator}'.encode()), kind="table")
    if separator != "::" and opening.any():
        if len(quotes) % 2 or not opening[::2].all():  # some quotation marks are plain text
            lines = staged_text(block, separator).split("\n")
            piece = block[: block.find("\n", _PIECE) + 1]
            return sum(bool(line[1:].strip(CELL + BREAK + BLANKS)) for line in lines) - repeats, piece
        ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
    starts, stops = ends[:-1] + 1, ends[1:]
    unsure = ~(_SOLID[codes[starts]] | _SOLID[codes[np.minimum(starts + 1, stops)]])
    padding = f'{BLANKS}{separator}"`'
    spans = zip(starts[unsure].tolist(), stops[unsure].tolist(), strict=True)
    blank = sum(not data[start:stop].decode().strip(padding) for start, stop in spans)
    return len(starts) - blank - repeats, data[1 : _first_past_a_piece(ends) + 1].decode()


def _json_lines(block: str) -> tuple[int, str]:
    return f"\n{block}".count("\n{"), block[: block.find("\n", _PIECE) + 1]


def _json_array(blocks: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Counts the braces that are in no string and no other object."""
    depth = quoted = 0
    for block in blocks:
        data = block.encode()
        codes = np.frombuffer(
            data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if "\\" in block else data, np.uint8
        )
        braces = np.flatnonzero((codes == ord("{")) | (codes == ord("}")))
        quotes = np.flatnonzero(codes == _QUOTE)
        braces, quoted = braces[np.searchsorted(quotes, braces) % 2 == quoted], (quoted + len(quotes)) % 2
        steps = np.where(codes[braces] == ord("{"), 1, -1)
        starts = braces[(depth + steps.cumsum() == 1) & (steps == 1)]
        depth += int(steps.sum())
        piece = data[starts[0] : _first_past_a_piece(starts)] if len(starts) else b""
        yield len(starts), piece.decode().rstrip().removesuffix(",")


def _first_past_a_piece(places: Ints) -> int:
    return int(places[min(int(np.searchsorted(places, places[0] + _PIECE)), len(places) - 1)])


def _parquet(path: Path, schema: Schema, options: ReadOptions, scratch: Path) -> Stretch:
    name = literal(glob.escape(str(path.resolve())))
    with connect(scratch) as db:
        ((size,),) = db.sql(f"SELECT sum(total_uncompressed_size) FROM parquet_metadata({name})").fetchall()
        source = open_source(db, path, {}, scratch, schema, options)
        named = f"FROM ({source.query}) WHERE c{source.layout.positions['item']} != '' LIMIT {MAX_ITEMS + 1}"
        ((rows,),) = db.sql(f"SELECT count(*) FROM ({named})").fetchall()

    def sample(out: Path) -> None:
        run = min(rows * _PIECE // (size or 1), 500) + 1
        with suppress(duckdb.Error), connect(scratch) as db:
            db.execute(f"""
                COPY (SELECT * EXCLUDE (file_row_number)
                    FROM read_parquet({name}, hive_partitioning = false, file_row_number = true)
                    WHERE file_row_number % {rows // _PIECES + 1} < {run}
                ) TO {literal(str(out))} (FORMAT parquet)""")

    return Stretch(rows, size or 0, sample)


def _workbook(path: Path) -> Stretch:
    """A spreadsheet program stops at about a million rows, so only a sheet that a script wrote is counted."""
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_WORKBOOK:
            return Stretch(0)  # its reader refuses it at once
        rows = 0
        for entry in archive.infolist():
            if _SHEET.fullmatch(entry.filename) and entry.file_size > len(_ROW_END) * MAX_ITEMS:
                with archive.open(entry) as sheet:
                    ends, last = 0, b""
                    for block in iter(partial(sheet.read, 2**22), b""):
                        ends, last = ends + (last + block).count(_ROW_END), block[1 - len(_ROW_END) :]
                rows = max(rows, ends - 1)  # less the header
    return Stretch(rows)

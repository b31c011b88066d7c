"""DuckDB, set up to stay offline and within a fixed amount of memory."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import duckdb
import numpy as np

from tacitrec_server.console.progress import working
from tacitrec_shared.arrays import Ints

Database: TypeAlias = duckdb.DuckDBPyConnection
MEMORY = "1GB"  # past this, tables spill to the scratch folder


@contextmanager
def scratch_database() -> Iterator[tuple[Database, Path]]:
    """An empty database, and the private folder that it spills to."""
    with tempfile.TemporaryDirectory(prefix="tacitrec-", ignore_cleanup_errors=True) as scratch:
        # Each thread holds its own buffers, and more than two would not fit under the limit.
        limits = {"memory_limit": MEMORY, "threads": 2, "temp_directory": str(Path(scratch, "spill"))}
        with duckdb.connect(config={"autoinstall_known_extensions": False, **limits}) as db:  # type: ignore[dict-item]
            db.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
            # With no sample, each of pandas' objects becomes its own text, whatever the others are.
            db.execute("SET TimeZone = 'UTC'; SET pandas_analyze_sample = 0")
            yield db, Path(scratch)


def literal(text: str) -> str:
    """`text` as an SQL string."""
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


def execute_long(db: Database, name: str, statement: str) -> None:
    """Run it in another thread, so that this one can tell how far it has got."""
    with ThreadPoolExecutor(1) as pool, working(name, 100) as advance:
        running, done = pool.submit(db.execute, statement), 0.0
        try:
            while wait([running], timeout=0.2).not_done:
                advance((percent := max(db.query_progress(), done)) - done)
                done = percent
        except BaseException:
            db.interrupt()
            raise
        running.result()


def distinct_text(db: Database, table: str, column: str) -> tuple[list[str], Ints]:
    """A column's distinct values, sorted as text, and each row's index among them: `(rows,)`, int32."""
    db.execute(f"CREATE OR REPLACE TABLE known AS SELECT DISTINCT {column} FROM {table} ORDER BY 1")
    codes = np.empty(len(db.table(table)), np.int32)
    rows = f"(SELECT row_number() OVER () - 1 AS place, {column} FROM {table})"
    for batch in db.sql(
        f"SELECT place, known.rowid FROM {rows} JOIN known USING ({column})"
    ).to_arrow_reader():
        codes[batch[0].to_numpy()] = batch[1].to_numpy()
    return db.table("known").fetchnumpy()[column].tolist(), codes

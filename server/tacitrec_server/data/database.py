"""DuckDB, set up to stay offline and within a fixed amount of memory."""

from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeAlias

import duckdb
import numpy as np

from tacitrec_server.console.progress import working
from tacitrec_shared.arrays import Ints

Database: TypeAlias = duckdb.DuckDBPyConnection
MEMORY = "1GB"  # past this, tables spill to the scratch folder


def connect(scratch: Path) -> Database:
    """An empty database that spills to `scratch`."""
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "memory_limit": MEMORY,
            "temp_directory": str(scratch / "spill"),
            "threads": 2,  # each holds its own buffers, and more would not fit under the limit
        }
    )
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = true; SET enable_progress_bar_print = false")
    db.execute("SET pandas_analyze_sample = 0")  # each object becomes its own text, whatever the others are
    return db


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
    values = [text for (text,) in db.sql(f"SELECT DISTINCT {column} FROM {table} ORDER BY 1").fetchall()]
    if not values:
        return [], np.zeros(0, np.int32)
    db.execute(f"CREATE TYPE known AS ENUM (SELECT DISTINCT {column} FROM {table} ORDER BY 1)")
    codes = db.sql(f"SELECT enum_code({column}::known)::INT AS code FROM {table}").fetchnumpy()["code"]
    db.execute("DROP TYPE known")
    return values, np.asarray(codes)

"""DuckDB, set up to stay offline and within a fixed amount of memory."""

from pathlib import Path
from typing import TypeAlias

import duckdb
import numpy as np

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
    db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return db


def distinct_text(db: Database, table: str, column: str) -> tuple[list[str], Ints]:
    """A column's distinct values, sorted as text, and each row's index among them: `(rows,)`, int32."""
    values = [text for (text,) in db.sql(f"SELECT DISTINCT {column} FROM {table} ORDER BY 1").fetchall()]
    if not values:
        return [], np.zeros(0, np.int32)
    db.execute(f"CREATE TYPE known AS ENUM (SELECT DISTINCT {column} FROM {table} ORDER BY 1)")
    codes = db.sql(f"SELECT enum_code({column}::known)::INT AS code FROM {table}").fetchnumpy()["code"]
    db.execute("DROP TYPE known")
    return values, np.asarray(codes)

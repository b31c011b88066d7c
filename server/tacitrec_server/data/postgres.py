"""The rows of a PostgreSQL query, as JSON Lines."""

import re
from collections.abc import Generator

import psycopg

from tacitrec_server.data.options import Query
from tacitrec_server.errors import InputError

# A stray @ or / would make part of the password a host or a database, and errors name those.
_URL = re.compile(r"postgres(ql)?://([^@/?]*@)?[^@]*")
_BAD_URL = "the URL is not postgresql://USER:PASSWORD@HOST/DATABASE, with @, /, ? and % percent-encoded"


def json_lines(query: Query) -> Generator[str, None, None]:
    """Blocks of lines, streamed through a cursor in a read-only transaction. Raises `InputError`."""
    try:
        settings = psycopg.conninfo.conninfo_to_dict(query.url if _URL.fullmatch(query.url) else "invalid")
    except psycopg.Error:  # libpq quotes the URL
        raise InputError(f"{query}: {_BAD_URL}") from None
    timeout = settings.get("connect_timeout", 30)
    try:
        with psycopg.connect(query.url, connect_timeout=timeout, client_encoding="utf8") as connection:
            connection.read_only = True
            with connection.cursor("tacitrec") as cursor:
                rows = query.sql.rstrip("; \t\r\n")
                # Binary results need the extended protocol, which takes no second statement.
                cursor.execute(f"SELECT row_to_json(q.*)::text FROM (\n{rows}\n) AS q".encode(), binary=True)
                while block := cursor.fetchmany(10_000):
                    yield "".join(line.replace("\n", " ") + "\n" for (line,) in block)
    except psycopg.Error as error:
        raise InputError(f"{query}: {error.diag.message_primary or str(error).splitlines()[0]}") from None

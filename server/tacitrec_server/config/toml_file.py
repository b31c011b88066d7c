"""Reading a TOML file that a person wrote, with advice on the slips that people make in one."""

import codecs
import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tacitrec_server.errors import InputError

_UNION_MEMBERS = ("float", "constrained-float")  # pydantic puts these in the place of an error.
_ADVICE = {  # by what tomllib says, then the line
    r"overwrite|twice": "That is set already. Give each key or table once, and several values as a list",
    r"\n.*[“”‘’]": "Use straight quotes",
    r"\n.*\xa0": "Replace the no-break space with a plain one",
    r'\n.*"[^"]*\\': "Write a path with /, or in 'single quotes'",
    r"""\n.*=\s*(True|False)\b""": "Write true and false in small letters",
    r"""\n[^="']*=[^"'#A-Za-z]*[A-Za-z][^"']*$""": "Text goes in quotes",
}


def read_toml(path: Path) -> dict[str, Any]:
    """From UTF-8, or the UTF-16 that Windows writes. Raises InputError, which shows the line, and OSError."""
    data = path.read_bytes()
    wide = data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise InputError(f"{path}: a TOML file must be saved as UTF-8") from None
    except (ValueError, RecursionError) as error:
        number = re.search(r"at line (\d+)", str(error))
        lines = text.split("\n")
        line = lines[int(number[1]) - 1 if number else -1].strip()[:200]
        advice = next(
            (f". {say}" for sign, say in _ADVICE.items() if re.search(sign, f"{error}\n{line}")), ""
        )
        raise InputError(
            f"{path}: this is not TOML: {error}{f' in `{line}`' if line else ''}{advice}"
        ) from None


def explained(refusal: ValidationError, tables: Mapping[str, Any]) -> str:
    """The first thing that is wrong with a file's values. `tables` has each table's dataclass."""
    error = refusal.errors()[0]
    key = ".".join(part for part in error["loc"] if isinstance(part, str) and part not in _UNION_MEMBERS)
    table, _, name = key.rpartition(".")
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "missing" and not table:
        return f'{key} is missing. Add a line such as {key} = "{key}"'
    if error["type"] == "dataclass_type":
        return f"{key} must be a table, under the line [{key}]"
    if error["type"] != "unexpected_keyword_argument":
        return (
            f"{key} = {error['input']!r} is wrong. {error['msg']}{', or off in quotes' * (name == 'epsilon')}"
        )
    names = {home: [each.name for each in fields(record)] for home, record in tables.items()}
    if homes := [home for home in names if name in names[home]]:
        advice = f"It goes under [{homes[0]}]" if homes[0] else "It goes above the first table"
    elif near := get_close_matches(name, names[table], 1, 0.7):
        advice = f"Did you mean {near[0]}?"
    else:
        advice = f"The keys there are {', '.join(names[table])}"
    return f"there is no key {name!r} {f'in [{table}]' if table else 'at the top'}. {advice}"

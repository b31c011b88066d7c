"""Reading a TOML file that a person wrote, with advice on the slips that people make in one."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any

from tacitrec_server.errors import InputError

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

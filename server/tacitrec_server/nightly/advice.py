"""The readers and the trainer advise with the flags of `train`. A plan has keys in their place."""

import json
import re
import shlex

_WORD = r"""(?:'[^']*'|"'")+|[^\s,]*[=<>][^\s,]*?(?=[.,]?(?:\s|$))"""  # as `shlex.quote` writes one
_NUMBER = r"-?\d(?:[\d.e+-]*\d)?"
_NONE = "(?!)"
# Each flag's key, and the values that a message may give it.
_READING = {
    "column": ("columns", _WORD),
    "action": ("actions", _WORD),
    "skip": ("skip", _WORD),
    "publish": ("publish", "''"),
    "sheet": ("sheets", _NONE),
    "kind": ("kind", "stars|counts|clicks"),
    "decimal": ("decimal", "point|comma"),
    "date-order": ("date_order", "dmy|mdy|ymd"),
    "tag-separator": ("tag_separator", "space"),
    "scale": ("scale", f"{_NUMBER} {_NUMBER}|LO HI"),
    "unrated": ("unrated", _NUMBER),
    "like": ("like", _NUMBER),
    "separator": ("separator", _NONE),
    "encoding": ("encoding", _NONE),
}
_FIXED = {
    "fold": "fold = true under [reading]",
    "header": "header = true under [reading]",
    "no-header": "header = false under [reading]",
    "epsilon": "epsilon",
    "min-support": "min_support",
    "items": "items",
}
_FLAGS = "|".join([*(f"{name}(?: (?:{value}))?" for name, (_, value) in _READING.items()), *_FIXED])
# A command in backticks is another command's, and stays as it is.
_ADVICE = re.compile(rf"`[^`]*`|([Pp]ass )?(?<!\S)--({_FLAGS})(?![\w-])")


def in_plan_terms(message: str) -> str:
    """`message`, with the line of TOML that does what each flag in it would."""
    return _ADVICE.sub(_reworded, message).replace("in the file given to --config", "under [training]")


def _reworded(found: re.Match[str]) -> str:
    if not found[2]:
        return found[0]
    name, _, value = found[2].partition(" ")
    verb = {"Pass ": "Set ", "pass ": "set "}.get(found[1], "")
    return verb + (_FIXED.get(name) or f"{_line(_READING[name][0], value)} under [reading]")


def _line(key: str, value: str) -> str:
    if not value:
        return key
    if key == "scale":
        return f"scale = [{value.replace(' ', ', ')}]"
    if key in ("unrated", "like"):
        return f"{key} = {value}"
    text = "".join(shlex.split(value)) if value.startswith("'") else value
    if key == "columns":
        name, _, header = text.partition("=")
        return f"columns.{name} = {_quoted(header)}"
    if key == "actions":
        name, _, weight = text.rpartition("=")
        return f"actions.{_quoted(name)} = {weight}"
    if key in ("skip", "publish"):
        return f"{key} = [{_quoted(text) if text else ''}]"
    return f"{key} = {_quoted(text)}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)

"""The SDK's modes, errors and numbers, in a user's words."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from tacitrec import MODES, Recommendation, StoreError, TransferError

ACTIONS = {"like": "Liked", "dislike": "Disliked", "click": "Opened"}
RANKERS = {"taste": "All your likes", "session": "Your latest", "again": "Had before"}  # that are no mode


def mode_name(mode: str) -> str:
    return RANKERS.get(mode) or MODES[mode].label


def reason(item: Recommendation) -> str:
    """A group may be named after this very item, and "Fans of X" is no reason for X."""
    text, group, title = str(item.reason), item.reason.account or "", item.title or item.item_id
    names = [group.partition(lead)[2] for lead in ("Fans of ", ", like ")]
    if any(name == title or (name.endswith("…") and title.startswith(name[:-1])) for name in names):
        return text.replace(f"the group “{group}”", "a group that shares a taste")
    return text


def mute_name(where: Mapping[str, Any]) -> str:
    """The app mutes tags, but an import may bring any condition."""
    plain = list(where) == ["tags"] and isinstance(where["tags"], str)
    return tag_name(where["tags"]) if plain else json.dumps(where, ensure_ascii=False)


def protection(card: Mapping[str, Any]) -> tuple[str, str, str]:
    """A title and a sentence on what a bundle promises those it learned from, and what a withdrawal does."""
    deleted = (
        "When you withdraw, the server deletes your reactions at once, and nothing later is learned "
        "from them."
    )
    stays = f"{deleted} What was already learned stays, hidden by noise, and ages out."
    if card.get("from_catalog_alone"):
        either = f"{stays} If the site turns privacy off, its next release leaves them out."
        return "Learned from nobody", "This bundle holds the catalog alone.", either
    if isinstance(epsilon := card.get("epsilon"), int | float):
        detail = "Noise limits what this bundle can tell about anyone who shared. A smaller ε tells less."
        return f"Private, with ε = {epsilon:.3g}", detail, stays
    detail = "It was trained with privacy off, so it may reveal what the people in its data liked."
    leaves = f"{deleted} This site trains with privacy off, and its next release leaves them out."
    return "This bundle protects nobody", detail, leaves


def failure(error: Exception, ready: bool) -> tuple[str, str]:
    """What went wrong with an update, and what to do. `ready` says that a bundle serves regardless."""
    if isinstance(error, TransferError):
        title, advice = "Can’t reach the server", "Check your connection, then try again."
    elif isinstance(error, StoreError):
        title, advice = "The update wasn’t saved", "Free some space, then try again."
    elif isinstance(error, ValueError):
        title, advice = "The server’s address is wrong", "Start the app with another one."
    else:
        title, advice = "An update was refused", "What the server sent failed its checks. Try again later."
    state = "Your picks still work offline." if ready else "The app needs one download to start."
    return title, f"{state} {advice}"


def chance(probability: float) -> str:
    """A model that knows nothing says one half, and none is ever certain."""
    if abs(probability - 0.5) < 0.01:
        return "Hard to say"
    return f"{min(max(probability, 0.01), 0.99):.0%} chance that you like it"


def tag_name(tag: str) -> str:
    return tag[:1].upper() + tag[1:]


def shortened(text: str, most: int = 28) -> str:
    """For a button, which has one line. The default fits a phone."""
    return text if len(text) <= most else f"{text[: most - 1].rstrip()}…"


def listed(names: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def format_bytes(count: int) -> str:
    if count < 1000:
        return f"{count} B" if count else "Nothing"
    return f"{count / 1e3:.1f} kB" if count < 999_950 else f"{count / 1e6:.1f} MB"


def format_cell(cell: object) -> str:
    """A catalog column's value, in which the SDK gives a list as "nuts|milk"."""
    if isinstance(cell, str):
        return ", ".join(filter(None, (part.strip() for part in cell.split("|"))))
    return f"{cell:.10g}" if isinstance(cell, float) else str(cell)


def format_time(time: datetime) -> str:
    local = time.astimezone()
    return f"{local.day} {local:%b, %H:%M}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"

"""The SDK's modes, errors and numbers, in a user's words."""

from collections.abc import Sequence
from datetime import datetime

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
        return f"{count} B"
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

"""The SDK's modes, errors and numbers, in a user's words."""

from datetime import datetime

from tacitrec import StoreError, TransferError

MODES = {
    "adaptive": ("Adaptive", "Learns which of the others suit you"),
    "balanced": ("Balanced", "Your taste, with quality and variety"),
    "accurate": ("Closest match", "Your taste and nothing else"),
    "discover": ("Discover", "More room for the unfamiliar"),
    "accounts": ("Groups", "What the groups closest to you like"),
    "panel": ("Panel", "What objective raters like you enjoy"),
    "quality": ("Best rated", "The same list for everyone"),
    "popular": ("Popular", "What most people like"),
}
ACTIONS = {"like": "Liked", "dislike": "Disliked", "click": "Opened"}


def mode_name(mode: str) -> str:
    return MODES.get(mode, (mode,))[0]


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


def match(probability: float) -> str:
    """A model that knows nothing says one half, which is no match at all."""
    return (
        "Hard to say" if abs(probability - 0.5) < 0.01 else f"{min(max(probability, 0.01), 0.99):.0%} match"
    )


def format_bytes(count: int) -> str:
    if count < 1000:
        return f"{count} B"
    return f"{count / 1e3:.1f} kB" if count < 999_950 else f"{count / 1e6:.1f} MB"


def format_time(time: datetime) -> str:
    local = time.astimezone()
    return f"{local.day} {local:%b, %H:%M}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"

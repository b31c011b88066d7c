"""The parts of a case file besides ranking. Each is a module of this package, and a key of the file."""

from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, cast

PARTS: tuple[str, ...] = ("adaptive", "updates", "damaged", "sites")


class Part(Protocol):
    def cases(self, bundle: Path, seed: int) -> Any:
        """The part's questions with the Python SDK's answers, as JSON holds them."""

    def differences(self, bundle: Path, cases: Any) -> Iterable[str]:
        """A line for each of these cases that the Python SDK fails."""


def part(name: str) -> Part:
    return cast(Part, import_module(f"{__package__}.{name}"))

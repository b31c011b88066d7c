"""Surviving a fork. The child has one thread, so a lock that any other thread held would stay held."""

import logging  # noqa: F401, so that its fork hook runs after ours, and its lock is free while ours waits
import os
import sys
import threading
import weakref
from collections.abc import Callable
from functools import cached_property

_guards: "weakref.WeakSet[ForkGuard]" = weakref.WeakSet()
_resets: "weakref.WeakKeyDictionary[object, Callable[..., object]]" = weakref.WeakKeyDictionary()
_held: list["ForkGuard"] = []
_registry = threading.RLock()


class ForkGuard:
    """A re-entrant lock that a fork waits for. Hold it around none of the app's code, and never take two."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        with _registry:
            _guards.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


def in_child(owner: object, reset: Callable[..., object]) -> None:
    """Call `reset(owner)` in the child of each fork, for as long as `owner` lives."""
    with _registry:
        _resets[owner] = reset


def _before() -> None:
    _registry.acquire()
    for guard in list(_guards):
        guard.__enter__()
        _held.append(guard)


def _after() -> None:
    while _held:
        _held.pop().__exit__()
    _registry.release()


def _after_in_child() -> None:
    _after()
    for owner, reset in list(_resets.items()):
        reset(owner)
    if sys.version_info < (3, 12):  # where each cached_property has one lock for all instances
        modules = [module for name, module in list(sys.modules.items()) if name.startswith("tacitrec")]
        for kind in (kind for module in modules for kind in vars(module).values() if isinstance(kind, type)):
            for member in vars(kind).values():
                if isinstance(member, cached_property):
                    vars(member)["lock"] = threading.RLock()


if sys.platform != "win32":
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_after_in_child)

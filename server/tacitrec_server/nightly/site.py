"""What a run finds on the site, and the commits that it may make there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from tacitrec_server.console.text import Progress
from tacitrec_server.nightly.plan import Plan
from tacitrec_server.release.editing import editing
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.keys import Passphrase
from tacitrec_server.release.repository import Repository
from tacitrec_server.release.signing import init, resign
from tacitrec_server.release.spending import Spending, is_unprotected
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.site import METADATA, ReleaseEntry


class BusyError(Exception):
    """Another command got there first."""


@dataclass(frozen=True, eq=False)
class Found:
    """A site. The defaults are those of one that is not yet made.

    Attributes:
        newest: The newest release that some device gets. It may be part of the way out.
        live: Its contents, as a device has them.
        items: The last whole catalog that it was given.
        published: The id of every bundle that the site ever had.
        spending: What it has spent of the privacy budget.
        experiment: The name of a running one that sets a candidate against the live bundle.
        position: It changes with every release, rollback, finished rollout and draw of noise.
    """

    newest: ReleaseEntry | None = None
    live: Contents | None = None
    items: Catalog | None = None
    published: frozenset[str] = frozenset()
    spending: Spending = field(default_factory=Spending)
    experiment: str = ""
    position: object = None

    @property
    def is_unprotected(self) -> bool:
        """Whether the live model has learned from people with no guarantee."""
        return self.live is not None and is_unprotected(self.live)


@dataclass(frozen=True)
class Site:
    """The plan's site. Its methods raise InputError if the site or its keys cannot be used."""

    plan: Plan
    passphrase: Passphrase
    progress: Progress

    @property
    def exists(self) -> bool:
        return (self.plan.site / METADATA / "timestamp.json").exists()

    def look(self, now: datetime) -> Found:
        """The site at the time `now`. It needs no key, and writes nothing."""
        if not self.exists:
            return Found()
        index = ReleaseIndex(Repository(self.plan.site))
        tests = [each for each in index.experiments if each.b.bundle_id and each.is_running(now.timestamp())]
        newest = index.in_use[-1] if index.general else None
        return Found(
            newest,
            index.state(newest).applied(index.contents(newest)) if newest else None,
            index.source(newest) if newest else None,
            frozenset(index.bundles | index.retired),
            index.spending,
            tests[0].name if tests else "",
            _position(index),
        )

    def keep_signed(self, now: datetime) -> None:
        """Make the site if there is none, and else renew its signatures from `now`."""
        site, keys = self.plan.site, self.plan.keys
        if self.exists:
            resign(site, keys, passphrase=self.passphrase, now=now, progress=self.progress)
        else:
            secret = self.passphrase if isinstance(self.passphrase, str) else None
            root = init(site, keys, passphrase=secret, now=now)
            self.progress(
                f"Made a new site. Ship {root} inside your app, and back up {keys} and {self.plan.work}"
            )

    @contextmanager
    def changing(self, found: Found, now: datetime) -> Iterator[ReleaseIndex]:
        """The site, whose changes are then one commit at `now`. Raises BusyError unless it is as `found`."""
        with editing(self.plan.site, self.plan.keys, self.passphrase, self.progress) as (index, signers):
            if _position(index) != found.position:
                raise BusyError("another command changed the releases meanwhile")
            index.spending = index.spending.with_ceiling(self.plan.ceiling)
            yield index
            index.commit_if_changed(signers, now)


def _position(index: ReleaseIndex) -> object:
    return [(entry.number, entry.rollout) for entry in index.entries], set(index.spending.draws)

"""What a run finds on the site, and the commits that it may make there."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from tacitrec_server.console.text import Progress
from tacitrec_server.nightly.plan import Plan
from tacitrec_server.release.catalog import some
from tacitrec_server.release.editing import editing
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.keys import Passphrase
from tacitrec_server.release.merging import merge_edits
from tacitrec_server.release.publishing import add_release, retire_others
from tacitrec_server.release.repository import Repository
from tacitrec_server.release.signing import init, resign
from tacitrec_server.release.spending import Spending
from tacitrec_shared.format.contents import Contents, parse_contents
from tacitrec_shared.format.parts import CatalogState
from tacitrec_shared.format.site import METADATA, ReleaseEntry


class BusyError(Exception):
    """Another command got there first."""


@dataclass(frozen=True, eq=False)
class Found:
    """`live` is the `general` release's bundle, without its catalog update. `published` has the id of every
    bundle that the site ever had. `rollout` is a release that only some devices get, and `experiment` names
    one that sets a candidate against the live bundle. The defaults are those of a site not yet made."""

    general: ReleaseEntry | None = None
    live: Contents | None = None
    next_number: int = 1
    published: frozenset[str] = frozenset()
    spending: Spending = field(default_factory=Spending)
    rollout: ReleaseEntry | None = None
    experiment: str = ""

    @property
    def position(self) -> str:
        """It changes with every release, rollback and finished rollout."""
        return _position(self.general, self.next_number)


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
        """It needs no key, and writes nothing."""
        if not self.exists:
            return Found()
        index = ReleaseIndex(Repository(self.plan.site))
        tests = [each for each in index.experiments if each.b.bundle_id and each.is_running(now.timestamp())]
        return Found(
            index.general,
            index.contents(index.general) if index.general else None,
            index.next_number,
            frozenset(index.bundles | index.retired),
            index.spending,
            next((entry for entry in index.entries if 0 < entry.rollout < 100), None),
            tests[0].name if tests else "",
        )

    def keep_signed(self, now: datetime) -> None:
        """Make the site if there is none, and else renew its signatures."""
        site, keys = self.plan.site, self.plan.keys
        if self.exists:
            resign(site, keys, passphrase=self.passphrase, now=now, progress=self.progress)
        else:
            secret = self.passphrase if isinstance(self.passphrase, str) else None
            root = init(site, keys, passphrase=secret, now=now)
            self.progress(f"Made a new site. Ship {root} inside your app, and back up {keys}")

    def widen(self, entry: ReleaseEntry, now: datetime) -> None:
        """Give a rollout to all. Raises BusyError if it has been halted."""
        with editing(self.plan.site, self.plan.keys, self.passphrase, self.progress) as (index, signers):
            newest = index.entries[-1]
            if newest.number != entry.number or not newest.rollout:
                raise BusyError(f"release {entry.number} was halted just now")
            index.entries[-1] = replace(newest, rollout=100)
            index.commit(signers, now)

    def retire_all_but(self, bundle_id: str, now: datetime) -> bool:
        """Remove every other bundle, if this is the one that goes to all. False if it is not."""
        with editing(self.plan.site, self.plan.keys, self.passphrase, self.progress) as (index, signers):
            if not index.general or index.general.bundle_id != bundle_id:
                return False
            retire_others(index, index.general, self.progress)
            index.commit_if_changed(signers, now)
            return True

    def publish(self, packed: bytes, found: Found, rollout: float, items_time: float, now: datetime) -> int:
        """Release the bundle, in one commit with what `catalog` had changed, and give the release's number.

        Raises BusyError if the releases are no longer as they were `found`, since the checks were on those.
        """
        contents = parse_contents(packed, "the new bundle")[1]
        with editing(self.plan.site, self.plan.keys, self.passphrase, self.progress) as (index, signers):
            if _position(index.general, index.next_number) != found.position:
                raise BusyError("another command changed the releases meanwhile")
            state = None
            if (general := index.general) and general.catalog_version:
                edits = index.source(general), index.state(general)
                merged = merge_edits(*edits, contents.catalog, items_time > index.edited, now.timestamp())
                state = CatalogState(merged.catalog, merged.hidden)
                if merged.overruled:
                    self.progress(
                        "The items file is older than the last `tacitrec catalog`, whose values stay for "
                        + some(merged.overruled)
                    )
            index.spending = index.spending.with_ceiling(self.plan.ceiling)
            entry = add_release(index, packed, "the new bundle", rollout, now, self.progress, state)
            index.commit(signers, now)
            return entry.number


def _position(general: ReleaseEntry | None, next_number: int) -> str:
    return f"{general.bundle_id if general else ''}-{next_number}"

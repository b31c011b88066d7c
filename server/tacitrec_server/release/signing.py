"""A site's trust: making it, keeping its signatures fresh, and replacing its keys."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from tuf.api.metadata import Metadata, Root, Targets  # type: ignore[attr-defined]

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.errors import InputError
from tacitrec_server.release.checkpoint import save_checkpoint
from tacitrec_server.release.editing import opened
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.keys import Keyring, Passphrase
from tacitrec_server.release.listing import expiry
from tacitrec_server.release.repository import (
    DEFAULT_DAYS,
    ROOT_LIFE,
    Repository,
    clock,
    lifetime,
    versions,
    write_root,
    write_targets,
    write_timestamp,
)
from tacitrec_shared.durable import make_folder
from tacitrec_shared.format.site import METADATA, RELEASES_FIELD, ROLES, TARGETS
from tacitrec_shared.locking import locked

_NOTICE = timedelta(days=90)  # before a long-lived signature ends


def init(
    site: Path,
    keys: Path,
    *,
    passphrase: str | None = None,
    days: float = DEFAULT_DAYS,
    now: datetime | None = None,
) -> Path:
    """Make the keys and an empty site. Returns the root for apps to embed.

    Args:
        site: The site's folder.
        keys: The folder for its keys, outside the site.
        passphrase: Text that encrypts the keys.
        days: How long the site lasts unless it is signed again.
        now: The current time, by default the clock's.

    Raises:
        InputError: The folder is a site already, or `keys` holds a site's keys or lies inside the site.
    """
    keyring, life, now = Keyring(keys, site, passphrase), lifetime(days), clock(now)
    unfinished = keys / ".unfinished-init"
    in_use = keyring.files() and (not unfinished.exists() or any(keys.glob("site-*.json")))
    if in_use and not (site / METADATA / "timestamp.json").exists():
        raise InputError(
            f"{keys} holds a site's keys already, and new ones would cut off the apps that trust it. If that "
            "site is lost, run `tacitrec repair`. For a second site, give its keys another folder"
        )
    site.mkdir(parents=True, exist_ok=True)
    with locked(site / ".lock", 60):
        # An interrupted `init` has no timestamp and no target, and may be run again.
        if (site / METADATA / "timestamp.json").exists() or any((site / TARGETS).glob("*")):
            raise InputError(f"{site} is a site already, and new keys would cut off the apps that trust it")
        make_folder(keys, 0o700)
        unfinished.touch()
        signers = {role: keyring.generate(role) for role in ROLES}
        root = Root(expires=now + ROOT_LIFE, consistent_snapshot=True)
        for role, signer in signers.items():
            root.add_key(signer.public_key, role)
        (site / METADATA).mkdir(exist_ok=True)
        write_root(site, root, signers["root"])
        empty = Targets(unrecognized_fields={RELEASES_FIELD: []})
        write_timestamp(site, 0, write_targets(site, empty, signers["targets"], now), signers, now, life)
        save_checkpoint(ReleaseIndex(Repository(site)), keys)
        unfinished.unlink()
    return site / "root.json"


def resign(
    site: Path,
    keys: Path,
    *,
    days: float | None = None,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> datetime:
    """Renew the site's snapshot and timestamp signatures. Returns the new expiry.

    The targets and the root are renewed too when they near their end and their keys are at hand.

    Args:
        site: The site's folder.
        keys: The folder of its keys.
        days: How long the site lasts, after later commands too. By default as long as before.
        passphrase: The keys' passphrase, or a function that asks for it.
        now: The current time, by default the clock's.
        progress: A function called with each step and warning, as text.

    Raises:
        InputError: The site is damaged, a key is lacking, or a role that it cannot renew has expired.
    """
    keyring, now = Keyring(keys, site, passphrase), clock(now)
    with opened(site, keyring, progress) as index:
        repository, root = index.repository, index.repository.root
        life = repository.life if days is None else lifetime(days)
        soon = now + max(life, _NOTICE)
        due = {role.type: role.expires for role in (root, repository.targets) if role.expires < soon}
        roles = ["snapshot", "timestamp", *(role for role in due if keyring.holds(role, root))]
        # A release that a wrong clock dated ahead would never be old enough to end its rollout.
        misdated = index.has_future_times(now)
        redate = misdated and index.ledger is not None and keyring.holds("targets", root)
        if redate:
            roles.append("targets")
            progress("Warning: a wrong clock dated a release in the future. It now counts from today.")
        elif misdated:
            progress("Warning: a release is dated in the future. Run `tacitrec resign` with the targets key.")
        signers = {role: keyring.signer(role, root) for role in roles}
        if "root" in signers:
            root.version, root.expires = root.version + 1, now + ROOT_LIFE
            write_root(site, root, signers["root"])
        (index if redate else repository).commit(signers, now, life)
        index.remove_retired()
        for role in sorted(due.keys() - signers.keys()):
            advice = f"run `tacitrec resign` where the {role} key is"
            if due[role] <= now:
                raise InputError(
                    f"devices refuse {site}: its {role} expired on {due[role]:%Y-%m-%d}, so {advice}"
                )
            progress(f"Warning: the {role} signature ends on {due[role]:%Y-%m-%d}. Before then, {advice}.")
        return min(expiry(site).values())


def rotate_keys(
    site: Path,
    keys: Path,
    *,
    roles: Sequence[str] = ROLES,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> int:
    """Replace these roles' keys, which may be lost, except the root's. Returns the root's version.

    To keep the site valid throughout, one new root adds the new keys and a second drops the old.

    Args:
        site: The site's folder.
        keys: The folder of its keys.
        roles: The roles that get new keys.
        passphrase: The keys' passphrase, or a function that asks for it.
        now: The current time, by default the clock's.
        progress: A function called with each step and warning, as text.

    Raises:
        InputError: The site is damaged, or a key that is not being replaced is lacking.
    """
    if not roles or set(roles) - set(ROLES):
        raise InputError(f"the roles to rotate must be among {', '.join(ROLES)}")
    keyring, now = Keyring(keys, site, passphrase), clock(now)
    with opened(site, keyring, progress) as index:
        repository, root = index.repository, index.repository.root
        # A role with two keys is one whose rotation was interrupted.
        roles = [role for role in ROLES if role in roles or len(root.roles[role].keyids) > 1]
        old_root_key = keyring.signer("root", root)
        signers = {role: keyring.signer(role, root) for role in ROLES if role not in (*roles, "targets")}
        replaced = [(role, keyid) for role in roles for keyid in root.roles[role].keyids]
        for role in roles:
            signers[role] = keyring.generate(role)
            root.add_key(signers[role].public_key, role)
        root.version, root.expires = root.version + 1, now + ROOT_LIFE
        write_root(site, root, old_root_key)
        repository.commit(signers, now)
        for role, keyid in replaced:
            root.revoke_key(keyid, role)
        root.version += 1
        write_root(site, root, signers["root"])
        earlier = [Metadata[Root].from_file(str(path)).signed for path in versions(site, "root").values()]
        for path in keyring.files_of(*earlier) - keyring.files_of(root):
            path.unlink()
        return root.version

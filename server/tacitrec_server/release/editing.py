"""What every command that signs does first and last."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from securesystemslib.signer import Signer  # type: ignore[attr-defined]

from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.errors import InputError
from tacitrec_server.release.checkpoint import Checkpoint, checkpoint_path, save_checkpoint
from tacitrec_server.release.index import LEDGER, ReleaseIndex
from tacitrec_server.release.keys import Keyring, Passphrase
from tacitrec_server.release.repository import PATIENCE, Repository, require_site, versions
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.site import ROLES
from tacitrec_shared.locking import locked


@contextmanager
def opened(site: Path, keyring: Keyring, progress: Progress) -> Iterator[ReleaseIndex]:
    """The `site`, locked. Afterwards the `keyring` gets a checkpoint, and `progress` hears what is amiss.

    Raises InputError if the site is damaged, is older than the keys' checkpoint, or does not fit in memory.
    """
    require_site(site)
    with locked(site / ".lock", PATIENCE):
        index = ReleaseIndex(Repository(site))
        if checkpoint := Checkpoint.read(checkpoint_path(site, keyring.folder)):
            _compare(index, checkpoint)
        try:
            yield index
        except MemoryError as error:
            raise InputError(f"there is not enough memory to change {site}") from error
        index = ReleaseIndex(Repository(site))
        save_checkpoint(index, keyring.folder)
        root = index.repository.root
        # A command that was killed may have written one of these two and not the other.
        newest, shipped = versions(site, "root")[root.version].read_bytes(), site / "root.json"
        if not shipped.exists() or shipped.read_bytes() != newest:
            write_durably(shipped, newest)
        for problem in index.problems():
            progress(f"Warning: {problem}.")
        if unused := sorted(path.name for path in keyring.files() - keyring.files_of(root)):
            progress(
                f"Warning: {keyring.folder} holds keys that this site does not use, as a killed rotation "
                f"leaves them. Unless they are another site's, delete {', '.join(unused)}."
            )


@contextmanager
def editing(
    site: Path, keys: Path, passphrase: Passphrase, progress: Progress = quiet
) -> Iterator[tuple[ReleaseIndex, dict[str, Signer]]]:
    """As `opened`, with the keys that commit the index. A missing key fails before anything is written."""
    keyring = Keyring(keys, site, passphrase)
    with opened(site, keyring, progress) as index:
        if index.ledger is None:  # going on without it would undo the withdrawals, so let this raise
            index.load_ledger(index.repository.read(LEDGER).decode())
        yield index, {role: keyring.signer(role, index.repository.root) for role in ROLES[1:]}


def _compare(index: ReleaseIndex, checkpoint: Checkpoint) -> None:
    """Refuse a site that is behind the checkpoint, and give back its ledger to one that has lost it."""
    repository = index.repository
    newest_root = max(checkpoint.roots)
    if repository.targets.version < checkpoint.targets.version or repository.root.version < newest_root:
        raise InputError(
            f"{repository.site} is older than what these keys have signed, as after a restore from a backup. "
            "Signing it would undo later withdrawals and rollbacks: run `tacitrec repair` first"
        )
    if index.ledger is None and repository.targets.targets[LEDGER] == checkpoint.targets.targets.get(LEDGER):
        repository.add(LEDGER, checkpoint.ledger.encode())
        index.load_ledger(checkpoint.ledger)

"""Real sites for tests: tiny bundles, signed into a folder and served on loopback."""

import itertools
import os
import signal
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from tacitrec import Updater
from tacitrec_server import release
from tacitrec_server.release.repository import Repository
from tacitrec_server.web.app import Server, create_app
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.site import entries_of
from tacitrec_shared.format.tables import Table

TAGS = ("jazz", "crime", "vegan")


def catalog_of(tags_by_id, **columns):
    """From {"id": "tag tag"}. Each title is its id in capitals."""
    ids = list(tags_by_id)
    tags = [tuple(text.split()) for text in tags_by_id.values()]
    return Catalog(ids, [item_id.upper() for item_id in ids], tags, [None] * len(ids), columns)


def tiny_bundle(label="one", catalog=None, **card):
    """A bundle's bytes. It ranks by tags; by default its items are jazz-0 to vegan-9."""
    catalog = catalog or catalog_of({f"{tag}-{n}": tag for tag in TAGS for n in range(10)})
    tables = {"popularity": Table.exact(np.zeros(0)), "quality": Table.exact(np.zeros(len(catalog)))}
    return Contents(catalog, Feedback(), 0, "tags", tables, card={"label": label, **card}).to_bytes()


FILMS = {  # what is typed into the demos' search, and the title that should come first
    "it": "It (2017)",
    "rocky": "Rocky (1976)",
    "rocky 2": "Rocky II (1979)",
    "toy story iii": "Toy Story 3 (2010)",
    "beautiful mind": "A Beautiful Mind (2001)",
    "vi": "Vive le Tour (1962)",
}


def films_bundle():
    """The titles of `FILMS` come after others that have the same words."""
    titles = [
        "It Follows (2014)",
        "Rocky III (1982)",
        "Toy Story (1995)",
        "Beautiful Mind Games",
        *FILMS.values(),
    ]
    catalog = replace(catalog_of({str(n): "" for n in range(len(titles))}), titles=titles)
    return tiny_bundle(catalog=catalog, from_catalog_alone=True)


@dataclass(frozen=True)
class Site:
    folder: Path
    keys: Path
    root: bytes  # as `init` wrote it

    def publish(self, bundle, **options):
        """`bundle` is a path, a bundle's bytes, or the label of a tiny one."""
        if not isinstance(bundle, Path):
            data = tiny_bundle(bundle) if isinstance(bundle, str) else bundle
            bundle = self.folder.with_name(f"{self.folder.name}.bundle")
            bundle.write_bytes(data)
        return release.publish(bundle, self.folder, self.keys, **options)

    def catalog(self, items=None, **options):
        return release.update_catalog(self.folder, self.keys, items, **options)

    def rollback(self, **options):
        return release.rollback(self.folder, self.keys, **options)

    def offers(self):
        """The signed list of releases."""
        return entries_of(Repository(self.folder).targets.unrecognized_fields)

    def named(self, target="bundle_target"):
        """The files of that kind that the signed list names."""
        return {Repository(self.folder).path(getattr(entry, target)) for entry in self.offers()}

    def device(self, data_dir, **options):
        return Updater(data_dir, self.root, **options)

    def serve(self):
        """`with site.serve() as server:` gives `server.url`."""
        return Server(create_app(self.folder))


def make_site(parent, *bundles, name="site", **options):
    """A site under `parent`, with each of `bundles` published in turn."""
    folder, keys = parent / name, parent / f"{name}-keys"
    site = Site(folder, keys, release.init(folder, keys, **options).read_bytes())
    for bundle in bundles:
        site.publish(bundle, **{key: options[key] for key in options.keys() & {"passphrase", "now"}})
    return site


def files_of(folder):
    """Every file's bytes, by its path within `folder`."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def before_each_write(hook, syncs=True):
    """Call `hook()` before every call that changes the disk. It may raise, or end the process."""
    with pytest.MonkeyPatch.context() as patch:

        def guard(owner, name, writes=lambda *args, **options: True):
            real = getattr(owner, name)

            def guarded(*args, **options):
                if writes(*args, **options):
                    hook()
                return real(*args, **options)

            patch.setattr(owner, name, guarded)

        guard(os, "open", lambda path, flags, *rest, **options: flags & (os.O_WRONLY | os.O_RDWR))
        guard(Path, "open", lambda path, mode="r", *rest, **options: mode[0] != "r")
        guard(os, "mkdir", lambda path, *rest: not Path(path).exists())
        for name in ("replace", "unlink", *["fsync"] * syncs):
            guard(os, name)
        yield


def in_child(action):
    """Run `action` in a forked process. Gives its exit code, which is negative for a signal."""
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # other tests' threads
        pid = os.fork()
    if pid == 0:
        code = 1
        try:
            code = action() or 0
        finally:
            os._exit(code)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def killed_at_write(number, action, syncs=True):
    """Run `action` in a process that is killed just before that write, from 0. False if it ended first.

    A kill leaves the same files before a sync as after it, so `syncs=False` saves time and loses no state.
    """
    writes = itertools.count()

    def doomed():
        with before_each_write(
            lambda: next(writes) == number and os.kill(os.getpid(), signal.SIGKILL), syncs
        ):
            action()

    code = in_child(doomed)
    assert code in (0, -signal.SIGKILL)
    return code != 0

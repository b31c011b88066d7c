"""Which experiments take bits: only those that the site has signed, between their end and their close."""

from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

from tacitrec_server.errors import InputError
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.repository import Repository, require_site
from tacitrec_server.web.collect.changes import Refusal
from tacitrec_shared.format.experiments import Experiment
from tacitrec_shared.format.site import METADATA


class SignedExperiments:
    """A site's experiments, read again whenever it is signed. Raises InputError for what is no site.

    Args:
        site: The site's folder, or None for a collector that takes no bits.
        clock: Gives the seconds since 1970.
    """

    def __init__(self, site: Path | None, clock: Callable[[], float]) -> None:
        if site:
            require_site(site)
        self._site, self._clock = site, clock
        self._cached: tuple[bytes, dict[str, Experiment]] = b"", {}

    def require_open(self, name: str) -> None:
        """Raise Refusal unless a bit for this experiment counts now.

        Args:
            name: The name that a device sent.
        """
        try:
            experiment = self._experiments().get(name)
        except (InputError, OSError) as error:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the site cannot be read just now") from error
        now = self._clock()
        if experiment and now >= experiment.until:
            raise Refusal(HTTPStatus.GONE, "this experiment has closed")
        if not (experiment and experiment.takes_bits(now)):
            raise Refusal(HTTPStatus.CONFLICT, "the collector knows of no such experiment that has ended")

    def _experiments(self) -> dict[str, Experiment]:
        if (
            self._site
            and (signed := (self._site / METADATA / "timestamp.json").read_bytes()) != self._cached[0]
        ):
            self._cached = (
                signed,
                {each.name: each for each in ReleaseIndex(Repository(self._site)).experiments},
            )
        return self._cached[1]

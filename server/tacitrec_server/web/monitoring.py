"""`/healthz` and `/metrics`, on a loopback port of their own. Neither holds an address, an id or a path."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from flask import Flask, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from tacitrec_server.data.inbox import is_inbox, summary
from tacitrec_server.data.inbox_file import opened, used_bytes
from tacitrec_server.errors import InputError
from tacitrec_server.release.listing import expiry, problems
from tacitrec_server.release.runs import read_runs
from tacitrec_server.web.server import LOOPBACK, Server

_PORT_OFFSET = 1000


@dataclass(frozen=True)
class Monitor:
    """What a server watches. Each is read anew for every request.

    Args:
        site: The site, for its signatures.
        inbox: The inbox, for its size.
        work: The work folder, for the last runs.
        inbox_limit: The bytes at which the inbox is full. Only a collector gives it, and its health is then
            the inbox's. A site's server is as healthy as the site.
    """

    site: Path | None = None
    inbox: Path | None = None
    work: Path | None = None
    inbox_limit: float | None = None

    def faults(self) -> list[str]:
        """Why devices cannot update or send just now. It is empty if they can."""
        try:
            if self.inbox and self.inbox_limit:
                return ["the inbox is full"] if _size(self.inbox) >= self.inbox_limit else []
            if self.site and min(expiry(self.site).values()) <= datetime.now(UTC):
                return ["the site's signatures have expired"]
            if self.site and problems(self.site):
                return ["the site needs attention: run `tacitrec releases`"]
        except (InputError, OSError):
            return [f"the {'inbox' if self.inbox_limit else 'site'} cannot be read"]
        return []

    def collect(self) -> Iterator[Metric]:
        """The gauges, for Prometheus. Those of a source that cannot be read are left out."""
        yield _gauge("healthy", "1 if /healthz answers 200", not self.faults())
        for source in (self._signatures, self._inbox, self._runs):
            with suppress(InputError, OSError):
                yield from source()

    def _signatures(self) -> Iterator[Metric]:
        if self.site:
            name = "tacitrec_signature_expiry_timestamp_seconds"
            family = GaugeMetricFamily(name, "When each role's signature expires", labels=["role"])
            for role, expires in expiry(self.site).items():
                family.add_metric([role], expires.timestamp())
            yield family

    def _inbox(self) -> Iterator[Metric]:
        if self.inbox and is_inbox(self.inbox):
            held = summary(self.inbox)
            yield _gauge("inbox_bytes", "The size of what the inbox holds", _size(self.inbox))
            yield _gauge("inbox_contributors", "The people with events in the inbox", held.contributors)
            yield _gauge("inbox_events", "The events in the inbox", held.events)
        if self.inbox_limit:
            yield _gauge("inbox_limit_bytes", "The size at which the inbox is full", self.inbox_limit)

    def _runs(self) -> Iterator[Metric]:
        if self.work:
            runs = read_runs(self.work)
            good = next((run.time.timestamp() for run in runs if run.good), 0)
            yield _gauge("last_good_run_timestamp_seconds", "When a run last did what was due, or 0", good)
            if runs:
                yield _gauge("last_run_good", "1 if the last run did what was due", runs[0].good)
            if budget := next((run.budget for run in runs if run.budget), None):
                yield _gauge("epsilon", "The most that one person was charged in 365 days", budget.epsilon)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"tacitrec_{name}", meaning, float(value))


def _size(inbox: Path) -> int:
    with opened(inbox) as connection:
        return used_bytes(connection)


def operator_server(
    app: Flask, monitor: Monitor, registry: CollectorRegistry, port: int | None, public_port: int
) -> Server:
    """A server on loopback for an app, with `/healthz` and `/metrics` added. Raises InputError.

    Args:
        app: What else the operator's port serves.
        monitor: What to report on.
        registry: Any further metrics. The monitor is added to it.
        port: The port that the operator asked for. With None it is 1,000 above the public port, or a free
            one if that is taken.
        public_port: The port that the operator asked devices to use, where 0 is a free one.
    """
    registry.register(monitor)

    @app.get("/healthz")
    def healthz() -> Response:
        faults = monitor.faults()
        return Response("\n".join(faults or ["ok"]) + "\n", 503 if faults else 200, mimetype="text/plain")

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)

    if port is None and public_port:
        with suppress(InputError):
            return Server(app, LOOPBACK, public_port + _PORT_OFFSET)
    try:
        return Server(app, LOOPBACK, port or 0)
    except InputError as error:
        raise InputError(f"--operator-port: cannot listen on port {port}") from error

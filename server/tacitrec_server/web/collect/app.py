"""The collector's Flask app, and the server that runs it. No answer holds anything from the inbox."""

import logging
import threading
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from wsgiref.types import WSGIApplication

from flask import Flask, Response, request
from prometheus_client import CollectorRegistry, Counter
from werkzeug.exceptions import HTTPException

from tacitrec_server.data.withdrawals import expire
from tacitrec_server.errors import InputError
from tacitrec_server.web.collect.changes import Bit, Change, Contribution, Refusal, Withdrawal
from tacitrec_server.web.collect.limits import Limits, Quota, client_network
from tacitrec_server.web.collect.signed import SignedExperiments
from tacitrec_server.web.collect.writer import Writer
from tacitrec_server.web.server import LOOPBACK, Server
from tacitrec_shared.format import sharing

THREADS = 32  # they mostly wait for the disk, and so many can share one sync
EXPIRE_EVERY = 3600  # seconds
# Below this size it is the app that refuses a body, with the headers that let a browser read the refusal.
MAX_READ_BYTES = 2**22
_PARSERS: dict[str, Callable[[bytes], Change]] = {
    sharing.CONTRIBUTION: Contribution.parse,
    sharing.WITHDRAWAL: Withdrawal.parse,
    sharing.BIT: Bit.parse,
}
# Any page may post, since there is no cookie or login for one to borrow.
_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "Content-Type",
    "Access-Control-Max-Age": "86400",
}


def _create_app(writer: Writer, limits: Limits, signed: SignedExperiments, answers: Counter) -> Flask:
    """Three routes, each of which answers 204 once its change is on disk."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = sharing.MAX_BODY_BYTES
    everyone, each_address = Quota(limits.rate, 1), Quota(limits.rate / 2, 1)
    each_contributor = Quota(limits.contributor_rate, 60)

    def admit(quota: Quota, key: str = "") -> None:
        if wait := quota.spend(key):
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "too many requests", wait)

    def receive() -> Response:
        if request.method == "OPTIONS":
            return Response(status=204, headers=_PREFLIGHT)
        forwarded_for = request.headers.get("X-Forwarded-For", "")
        network = client_network(request.remote_addr or LOOPBACK, forwarded_for, limits.proxies)
        admit(each_address, network)  # first, so that a flood from one address does not count against all
        admit(everyone)
        change = _PARSERS[request.path](request.get_data())
        if isinstance(change, Contribution):
            admit(each_contributor, change.contributor)
        elif isinstance(change, Bit):
            signed.require_open(change.experiment)
        writer.write(change, network)
        return Response(status=204)

    for path in _PARSERS:
        app.add_url_rule(path, path, receive, methods=["POST", "OPTIONS"])

    @app.errorhandler(Refusal)
    def refused(refusal: Refusal) -> Response:
        response = _text(refusal.status, refusal.reason)
        if refusal.retry_after:
            response.headers["Retry-After"] = str(refusal.retry_after)
        return response

    @app.errorhandler(HTTPException)
    def unknown(error: HTTPException) -> Response:
        response = _text(error.code or 500, error.name.lower())
        if error.code == HTTPStatus.METHOD_NOT_ALLOWED:
            response.headers["Allow"] = "POST, OPTIONS"
        return response

    @app.after_request
    def finish(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if request.method == "POST" and request.path in _PARSERS:
            answers.labels(request.path, int(response.status_code)).inc()
        return response

    return app


def _text(status: int, reason: str) -> Response:
    return Response(f"{reason}\n", status, mimetype="text/plain")


class Collector(Server):
    """A server that fills an inbox. `registry` holds its counts of answers. Raises InputError or OSError.

    Args:
        folder: The inbox, which is made if it is not there.
        host: The address to listen on.
        port: 0 takes a free one.
        limits: How much it takes.
        site: The site whose experiments it takes bits for. Without one it takes none.
        clock: Gives the seconds since 1970, to tell when an experiment takes bits and a contribution expires.
        mount: Makes the app to serve from the collector's, to put it under a path of a larger one.
    """

    def __init__(
        self,
        folder: Path,
        host: str = LOOPBACK,
        port: int = 0,
        limits: Limits | None = None,
        *,
        site: Path | None = None,
        clock: Callable[[], float] = time.time,
        mount: Callable[[WSGIApplication], WSGIApplication] = lambda app: app,
    ) -> None:
        limits, signed = limits or Limits(), SignedExperiments(site, clock)
        self._writer = Writer(folder, limits)
        self.registry = CollectorRegistry()
        answers = Counter(
            "tacitrec_requests", "Requests answered", ["path", "status"], registry=self.registry
        )
        app = mount(_create_app(self._writer, limits, signed, answers))
        super().__init__(app, host, port, threads=THREADS, max_body_bytes=MAX_READ_BYTES)

        def expire_now() -> None:
            try:
                expire(folder, clock())
            except InputError as error:
                logging.getLogger("tacitrec.collect").error("cannot delete idle contributions: %s", error)

        def keep_expiring() -> None:
            while not self._stopping.wait(EXPIRE_EVERY):
                expire_now()

        expire_now()
        threading.Thread(target=keep_expiring, name="tacitrec-expiry", daemon=True).start()

    def _close(self) -> None:
        super()._close()
        self._writer.close()

"""The collector's Flask app, and waitress to run it. No answer holds anything from the inbox."""

from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from tacitrec_server.web.app import Server
from tacitrec_server.web.collect.changes import Bit, Change, Contribution, Refusal, Withdrawal
from tacitrec_server.web.collect.limits import Limits, RateLimit
from tacitrec_server.web.collect.writer import Writer
from tacitrec_shared.format import sharing

THREADS = 32  # they mostly wait for the disk, and so many can share one sync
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


def create_app(writer: Writer, limits: Limits) -> Flask:
    """Three routes, each of which answers 204 once its change is on disk."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = sharing.MAX_BODY_BYTES
    everyone, each = RateLimit(limits.rate, 1), RateLimit(limits.contributor_rate, 60)

    def too_many(limit: RateLimit) -> Response:
        response = _text(HTTPStatus.TOO_MANY_REQUESTS, "too many requests")
        response.headers["Retry-After"] = str(limit.seconds)
        return response

    def receive() -> Response:
        if request.method == "OPTIONS":
            return Response(status=204, headers=_PREFLIGHT)
        if not everyone.admits():
            return too_many(everyone)
        change = _PARSERS[request.path](request.get_data())
        if isinstance(change, Contribution) and not each.admits(change.contributor):
            return too_many(each)
        writer.write(change)
        return Response(status=204)

    for path in _PARSERS:
        app.add_url_rule(path, path, receive, methods=["POST", "OPTIONS"])

    @app.errorhandler(Refusal)
    def refused(refusal: Refusal) -> Response:
        return _text(refusal.status, refusal.reason)

    @app.errorhandler(HTTPException)
    def unknown(error: HTTPException) -> Response:
        response = _text(error.code or 500, error.name.lower())
        if error.code == HTTPStatus.METHOD_NOT_ALLOWED:
            response.headers["Allow"] = "POST, OPTIONS"
        return response

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return app


def _text(status: int, reason: str) -> Response:
    return Response(f"{reason}\n", status, mimetype="text/plain")


class Collector(Server):
    """A `Server` that fills the inbox in `folder`, which it may make. Raises `InputError` or OSError."""

    def __init__(
        self, folder: Path, host: str = "127.0.0.1", port: int = 0, limits: Limits | None = None
    ) -> None:
        limits = limits or Limits()
        self._writer = Writer(folder, limits.gigabytes * 1e9)
        super().__init__(create_app(self._writer, limits), host, port)
        # waitress refuses from this size on, by the header alone. Below 512 kB it keeps a body in memory.
        self._server.adj.max_request_body_size = sharing.MAX_BODY_BYTES + 1
        self._server.task_dispatcher.set_thread_count(THREADS)

    def _close(self) -> None:
        super()._close()
        self._writer.close()

"""The Flask app that serves a site. No route accepts anything."""

import re
from pathlib import Path

from flask import Flask, Response, abort, request, send_file

from tacitrec_server.release.repository import require_site
from tacitrec_server.web.page import is_direct, operator_page
from tacitrec_server.web.server import Server, is_loopback
from tacitrec_shared.format.site import METADATA, TARGETS

__all__ = ["Server", "create_app", "is_loopback"]

_CHANGING = "public, max-age=60"
_FIXED = "public, max-age=86400, immutable"  # a day, so that a retired bundle leaves caches by itself
_METADATA_NAME = re.compile(r"timestamp\.json|[0-9]{1,18}\.(root|snapshot|targets)\.json")
_TARGET_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9a-z]{1,64})?\.[a-z]{1,16}")


def create_app(
    site: Path, page: bool | None = False, inbox: Path | None = None, work: Path | None = None
) -> Flask:
    """An app that serves the site's own files and nothing else in its folder. Raises InputError.

    Args:
        site: The site's folder.
        page: Whether to show the operator's page, at /. With None, only requests that come straight from this
            machine see it, and none that a proxy has forwarded.
        inbox: The collector's inbox, from which the page shows the experiments' results.
        work: The work folder of `tacitrec release`, whose last runs the page shows to local requests only.
    """
    require_site(site)
    site = site.absolute()
    app = Flask(__name__, static_folder=None)
    app.config["PROVIDE_AUTOMATIC_OPTIONS"] = False
    if page is not False:
        blueprint = operator_page(site, inbox, work)
        blueprint.before_request(lambda: None if page or is_direct() else abort(404))
        app.register_blueprint(blueprint)

    def json_file(path: Path, caching: str) -> Response:
        # One read, because a publish may replace the file between asking its size and opening it.
        return Response(path.read_bytes(), mimetype="application/json", headers={"Cache-Control": caching})

    @app.get("/root.json")
    def root() -> Response:
        return json_file(site / "root.json", _CHANGING)

    @app.get(f"/{METADATA}/<name>")
    def metadata(name: str) -> Response:
        if not _METADATA_NAME.fullmatch(name):
            abort(404)
        return json_file(site / METADATA / name, _CHANGING if name == "timestamp.json" else _FIXED)

    @app.get(f"/{TARGETS}/<name>")
    def target(name: str) -> Response:
        if not _TARGET_NAME.fullmatch(name):
            abort(404)
        response = send_file(site / TARGETS / name, "application/octet-stream", etag=name.partition(".")[0])
        response.headers["Cache-Control"] = _FIXED
        return response

    @app.errorhandler(404)
    @app.errorhandler(FileNotFoundError)
    def missing(_: Exception) -> Response:
        # Every update asks for the next root, which is seldom there, so a CDN should hold that answer too.
        return Response("Not found\n", 404, {"Cache-Control": _CHANGING}, mimetype="text/plain")

    @app.after_request
    def common_headers(response: Response) -> Response:
        response.headers["X-Content-Type-Options"] = "nosniff"
        # A browser hides an answer without this, and the SDK must see the 404 for the next root too.
        if request.path == "/root.json" or request.path.startswith((f"/{METADATA}/", f"/{TARGETS}/")):
            response.headers["Access-Control-Allow-Origin"] = "*"
        return response

    return app

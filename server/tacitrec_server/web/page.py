"""The operator's page. It is plain HTML with no script, and its whole state is in its address."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from flask import Blueprint, Response, abort, render_template, request
from werkzeug.exceptions import HTTPException

from tacitrec import MODES, Bundle, TacitrecError
from tacitrec_server.console.text import say
from tacitrec_server.experiments import results
from tacitrec_server.release.listing import SiteRelease, expiry, release_bundle, releases, spending
from tacitrec_server.web.overview import LISTED, Overview
from tacitrec_server.web.server import is_loopback
from tacitrec_server.web.status import HEADLINES, read_status, time_left

MAX_PICKS = 12
MAX_SEARCH = 200  # characters
_CONSTANTS = {
    "modes": MODES,
    "headlines": HEADLINES,
    "listed": LISTED,
    "max_picks": MAX_PICKS,
    "max_search": MAX_SEARCH,
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class PageParams:
    """`release` is empty for the one that all devices get. `picks` maps item ids to "like" or "dislike"."""

    release: str
    search: str
    picks: Mapping[str, str]
    tag: str = ""

    @classmethod
    def from_request(cls) -> "PageParams":
        picks = {
            item_id: action for action in ("like", "dislike") for item_id in request.args.getlist(action)
        }
        search = request.args.get("q", "")
        if len(picks) > MAX_PICKS or len(search) > MAX_SEARCH:
            abort(400, f"The preview takes up to {MAX_PICKS} items, and a search {MAX_SEARCH} characters.")
        return cls(request.args.get("release", ""), search, picks, request.args.get("tag", ""))

    def known_to(self, bundle: Bundle) -> "PageParams":
        return replace(self, picks={key: action for key, action in self.picks.items() if bundle.item(key)})

    def fields(self) -> list[tuple[str, str]]:
        fields = [("release", self.release), ("q", self.search), ("tag", self.tag)]
        fields += [(action, item_id) for item_id, action in self.picks.items()]
        return [(name, value) for name, value in fields if value]

    def link_with(self, item_id: str, action: str | None) -> str:
        """The link that adds an item to the preview or, with no action, takes it out."""
        picks = {key: held for key, held in {**self.picks, item_id: action}.items() if held}
        return f"?{urlencode(replace(self, picks=picks).fields())}#history"

    def link_to_release(self, number: int) -> str:
        return f"?{urlencode(replace(self, release=str(number)).fields())}"


def is_direct() -> bool:
    """Whether the request came straight from this machine. A proxy with no settings speaks HTTP/1.0."""
    proxied = any(
        name.startswith(("Forwarded", "Via", "X-Forwarded-", "X-Real-Ip")) for name, _ in request.headers
    )
    local = is_loopback(request.remote_addr or "") and is_loopback(urlsplit(request.host_url).hostname or "")
    return local and not proxied and request.environ["SERVER_PROTOCOL"] != "HTTP/1.0"


def _chosen(held: list[SiteRelease], number: str) -> SiteRelease | None:
    if not number:
        return next((each for each in held if each.live and each.rollout == 100), None)
    for each in held:
        if str(each.number) == number:
            return each
    abort(410, "The site does not hold that release. It keeps the last five, and none that was retired.")


def _experiments(site: Path, inbox: Path | None) -> dict[str, object]:
    """An inbox that cannot be read must not take the rest of the page with it."""
    if inbox is not None:
        try:
            return {"experiments": results(site, inbox)[::-1], "inbox": "read"}
        except TacitrecError as error:
            say(f"tacitrec: {error}")
    return {"experiments": results(site)[::-1], "inbox": "unreadable" if inbox else "none"}


def operator_page(site: Path, inbox: Path | None = None, work: Path | None = None) -> Blueprint:
    """The page's routes. They read the site anew for each request. The arguments are `create_app`'s."""
    blueprint = Blueprint("page", __name__, "static", "/static", "templates")
    blueprint.add_app_template_filter(time_left)
    blueprint.add_app_template_filter("{:,}".format, "number")
    blueprint.add_app_template_filter(lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M}", "utc")

    @lru_cache(maxsize=2)  # a rollout and the release before it
    def read(number: int, bundle_path: Path, catalog_path: Path | None) -> Overview:
        """The paths hold hashes, so a new file misses the cache."""
        return Overview(release_bundle(site, number))

    @blueprint.get("/")
    def index() -> str:
        params, held, now = PageParams.from_request(), releases(site), datetime.now(UTC)
        shown, overview = _chosen(held, params.release), None
        status = read_status(site, inbox, work if is_direct() else None, now)
        if shown and shown.whole:
            overview = read(shown.number, shown.bundle_path, shown.catalog_path)
            params = params.known_to(overview.bundle)
        return render_template(
            "page.html",
            releases=held,
            shown=shown,
            overview=overview,
            params=params,
            status=status,
            expiry=expiry(site),
            spending=spending(site).in_words(),
            now=now,
            **_experiments(site, inbox),
            **_CONSTANTS,
        )

    @blueprint.errorhandler(400)
    @blueprint.errorhandler(410)
    def refused(error: HTTPException) -> tuple[str, int]:
        return render_template("problem.html", message=error.description), error.code or 400

    @blueprint.errorhandler(TacitrecError)
    @blueprint.errorhandler(ValueError)
    @blueprint.errorhandler(OSError)
    @blueprint.errorhandler(FileNotFoundError)
    def unreadable(error: Exception) -> tuple[str, int]:
        say(f"tacitrec: {error}")  # it may name a path, which is not for whoever can reach the page
        message = "The site could not be read. The server has printed the cause."
        return render_template("problem.html", message=message), 500

    @blueprint.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    return blueprint

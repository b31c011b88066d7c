"""The operator's page. It is plain HTML with no script, and its whole state is in its address."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlencode

from flask import Blueprint, Response, abort, render_template, request
from werkzeug.exceptions import HTTPException

from tacitrec import MODES, Bundle, Event, TacitrecError
from tacitrec_server.console.text import say
from tacitrec_server.experiments import results
from tacitrec_server.release.card import Section, sections
from tacitrec_server.release.listing import SiteRelease, expiry, problems, release_bundle, releases, spending
from tacitrec_server.web.overview import LISTED, Overview
from tacitrec_shared.format.contents import read_contents

MAX_PICKS = 12
MAX_SEARCH = 200  # characters
MAX_REMOVED = 50  # withdrawn or expired items that are listed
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
        return f"?{urlencode(replace(self, picks=picks).fields())}#preview"

    def link_to_release(self, number: int) -> str:
        return f"?{urlencode(replace(self, release=str(number)).fields())}"


def time_left(left: timedelta) -> str:
    if left <= timedelta(0):
        return "expired"
    minutes = left / timedelta(minutes=1)
    for unit, length in (("years", 525_960), ("days", 1440), ("hours", 60)):
        if minutes >= 2 * length:
            return f"{minutes / length:.0f} {unit}"
    return f"{minutes:.0f} min"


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
    """It reads the site anew for each request, so it follows a publish with no restart."""
    blueprint = Blueprint("page", __name__, "static", "/static", "templates")
    blueprint.add_app_template_filter(time_left)
    blueprint.add_app_template_filter("{:,}".format, "number")

    @lru_cache(maxsize=2)  # a rollout and the release before it
    def read(
        number: int, bundle_path: Path, catalog_path: Path | None
    ) -> tuple[Overview, list[Section], bool]:
        """With whether it learned from stars. The paths hold hashes, so a new file misses the cache."""
        bundle_id, contents = read_contents(bundle_path)
        has_stars = contents.feedback.kind == "stars"
        return Overview(release_bundle(site, number)), sections(bundle_id, contents), has_stars

    @blueprint.get("/")
    def index() -> str:
        params, held = PageParams.from_request(), releases(site)
        shown = _chosen(held, params.release)
        about_site: dict[str, object] = {
            "releases": held,
            "shown": shown,
            "expiry": expiry(site),
            "spending": spending(site).in_words(),
            "now": datetime.now(UTC),
            **_experiments(site, inbox),
        }
        # Where the site is kept is not for whoever can reach the page.
        about_site["problems"] = [problem.replace(str(site), "SITE") for problem in problems(site)]
        if shown is None or not shown.whole:
            return render_template("page.html", **about_site, params=params)
        overview, card, has_stars = read(shown.number, shown.bundle_path, shown.catalog_path)
        params = params.known_to(overview.bundle)
        found, unavailable = overview.search(params.search, list(params.picks))
        pages, shelves = overview.pages([Event(*pick) for pick in params.picks.items()], params.tag)
        return render_template(
            "page.html",
            **about_site,
            params=params,
            overview=overview,
            bundle=overview.bundle,
            card=card,
            modes=MODES,
            download=shown.bundle_path.stat().st_size,
            found=found,
            unavailable=unavailable,
            has_stars=has_stars,
            pages=pages,
            shelves=shelves,
            listed=LISTED,
            max_removed=MAX_REMOVED,
            max_picks=MAX_PICKS,
            max_search=MAX_SEARCH,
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

"""The demo in a terminal: one person's page, changing as they react. It uses the SDK as an app would."""

import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from tacitrec import Page, Recommender
from tacitrec.sharing import Sharing
from tacitrec_server import experiments
from tacitrec_server.console.text import plain, table
from tacitrec_server.demo.prepare import DemoFolder

PAGE = 6
WIDTH = 44  # of a title or its tags


def walkthrough(url: str, collector: str, demo: DemoFolder, label: str) -> Iterator[str]:
    """The paragraphs to print."""
    requests: list[int] = []
    with (
        TemporaryDirectory(prefix="tacitrec-demo-") as device,
        Recommender(device, demo.root, on_request=lambda _, size: requests.append(size)) as rec,
    ):
        bundle = rec.update(url)
        downloaded = len(requests)
        yield plain(
            f"{label}: a device downloads one bundle of {len(bundle.item_ids):,} items from {url} "
            f"({sum(requests) / 1000:,.0f} kB in {downloaded} requests) and checks its signature."
        )
        yield _show("1. Knowing nothing about its owner, it starts with what most people like.", _page(rec))
        step = 1
        for step, (liked, kind) in enumerate(_tastes(rec), 2):
            titles = "; ".join(item.title for item_id in liked if (item := bundle.item(item_id)))
            for item_id in liked:
                rec.record(item_id, "like")
            also = "also " * (step > 2)
            yield _show(f"{step}. The owner {also}likes {kind}: {titles}.", _page(rec))
        if page := _page(rec):
            rec.record(page[0].item_id, "dislike")
            yield _show(f"{step + 1}. The owner dislikes {page[0].title}.", _page(rec))
        yield (
            f"Those {len(rec.history())} reactions were stored on the device and ranked there. "
            f"Requests made since the download: {len(requests) - downloaded}."
        )
        yield _wrapped(_share(rec, collector))
        yield _about_experiment(demo)


def _share(rec: Recommender, collector: str) -> str:
    """A real contribution to the demo's collector, which is then withdrawn."""
    sharing = Sharing(rec)
    unasked = len(sharing.send(collector))
    sharing.allow(history=True)
    rec.record(rec.bundle.item_ids[0], "like")
    sharing.send(collector)
    status = sharing.status()
    sharing.allow(history=False)
    sharing.send(collector)
    return (
        f"Sharing is off until the owner allows it, so asking to send makes {unasked} requests. The owner "
        f"then allows it and likes one more item: {status.events_shared} event goes to the collector, in "
        f"{status.bytes_sent} bytes, and none of the earlier ones. The owner withdraws, and it is deleted."
    )


def _about_experiment(demo: DemoFolder) -> str:
    latest = experiments.results(demo.site)[-1]
    places = shlex.join(["--inbox", str(demo.inbox), "--site", str(demo.site)])
    story = (
        f"The site also holds an experiment, {' against '.join(latest.sides)}. Devices that allow it mix "
        "the two on their pages, and at its end each sends one noisy bit. The result is read with:"
    )
    return (
        f"{_wrapped(story)}\n\n   {plain(f'tacitrec experiment result {latest.experiment.name} {places}')}\n"
    )


def _wrapped(text: str) -> str:
    return textwrap.fill(plain(text), 110)


def _page(rec: Recommender, size: int = PAGE) -> Page:
    """In the bundle's default mode, which unlike "adaptive" gives the same page on every run."""
    return rec.recommend(size, mode=rec.bundle.modes[0], promotions=False)


def _tastes(rec: Recommender) -> Iterator[tuple[list[str], str]]:
    """Two sets of items to like, each with a name. They follow a tag, where the catalog has tags."""
    bundle = rec.bundle
    items = [item for item_id in bundle.item_ids[:400] if (item := bundle.item(item_id))]
    counts = Counter(tag for item in items for tag in item.tags)
    for _ in range(2):
        taken = {event.item_id for event in rec.history()}
        near = {tag for item in _page(rec) for tag in item.tags} if taken else set()
        # The commonest tags, such as "Drama", say too little to show in six lines.
        fit = (t for item in items for t in item.tags if 6 <= counts[t] <= len(items) / 7 and t not in near)
        if tag := next(fit, None):
            tagged = [item.item_id for item in items if tag in item.tags and item.item_id not in taken]
            yield tagged[:3], f"three items tagged “{tag}”"
        elif page := _page(rec, len(items) // 3):
            first = page[-1].item_id
            yield [first, *(item.item_id for item in rec.similar(first, 2))], "these"


def _show(heading: str, page: Page) -> str:
    def short(text: str) -> str:
        return text if len(text) <= WIDTH else text[: WIDTH - 1] + "…"

    rows = [(short(item.title), short(", ".join(item.tags)), item.reason) for item in page]
    listing = textwrap.indent(table(("Title", "Tags", "Why"), rows), "   ")
    return f"{textwrap.fill(plain(heading), 110, subsequent_indent='   ')}\n\n{listing}"

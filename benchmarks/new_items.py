"""How well items that were launched after training find their audience, beside TF-IDF.

    python benchmarks/new_items.py EVENTS --items ITEMS [--seed N] [--bundle FILE]

A tenth of the items, and each user's last event, are left out of training. The items are then added to a real
site by `catalog`. Each user whose last event is on one of them gets a page of those items alone. TF-IDF ranks
them by the cosine between their tags and title words and the history's, at the best of several fades.
"""

import argparse
import re
import tempfile
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, diags_array

from tacitrec import Bundle, Event, Ranker, Updater
from tacitrec_server import release
from tacitrec_server.console.text import say
from tacitrec_server.data.events import run_ends
from tacitrec_server.data.read_catalog import read_catalog
from tacitrec_server.data.read_events import read_events
from tacitrec_server.training import Dataset, train
from tacitrec_shared.format.catalog import Catalog

FADES = (1.0, 0.7, 0.4)  # what each event counts for, beside the next


def tf_idf(catalog: Catalog) -> csr_array:
    documents = [
        {*re.findall(r"\w+", title.lower()), *(f"#{tag}" for tag in tags)}
        for title, tags in zip(catalog.titles, catalog.tags, strict=True)
    ]
    counts = Counter(term for terms in documents for term in terms)
    column_of = {term: column for column, term in enumerate(counts)}
    cells = [
        (row, column_of[t], np.log(len(catalog) / counts[t]))
        for row, terms in enumerate(documents)
        for t in terms
    ]
    rows, columns, weights = zip(*cells, strict=True)
    matrix = csr_array((weights, (rows, columns)), (len(catalog), len(counts)))
    return diags_array(1 / np.sqrt((matrix**2).sum(axis=1) + 1e-9)) @ matrix


def launched(bundle: Path, items: Catalog) -> Bundle:
    with tempfile.TemporaryDirectory() as scratch:
        site, keys = Path(scratch, "site"), Path(scratch, "keys")
        root = release.init(site, keys).read_bytes()
        release.publish(bundle, site, keys)
        release.update_catalog(site, keys, items)
        return Updater(Path(scratch, "device"), root).update(site)


def gain(ranked: list[str], answer: str) -> float:
    return 1 / np.log2(2 + ranked.index(answer)) if answer in ranked else 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", type=Path)
    parser.add_argument("--items", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bundle", type=Path, help="keep the bundle here, and reuse it")
    args = parser.parse_args()

    events = read_events(args.events)
    catalog, log, ids = (
        read_catalog(args.items).select(events.item_ids),
        events.log,
        np.array(events.item_ids),
    )
    is_new, last = np.random.default_rng(args.seed).random(len(ids)) < 0.1, run_ends(log.user)
    with tempfile.TemporaryDirectory() as scratch:
        path = args.bundle or Path(scratch, "model.bundle")
        if not path.exists():
            known = events.of_rows(~last).of_items(np.flatnonzero(~is_new))
            path.write_bytes(train(Dataset(known, catalog.select(known.item_ids)), progress=say).to_bytes())
        ranker = Ranker(launched(path, catalog.select(ids[is_new].tolist())))

    vectors, new, gains = tf_idf(catalog), np.flatnonzero(is_new), []
    for row in np.flatnonzero(last & is_new[log.item]):
        past, answer = slice(np.searchsorted(log.user, log.user[row]), row), ids[log.item[row]]
        items, now = log.item[past], datetime.fromtimestamp(log.time[row], UTC)
        times = [datetime.fromtimestamp(time, UTC) for time in log.time[past]]
        history = [
            Event(item_id, time=time) for item_id, time in zip(ids[items].tolist(), times, strict=True)
        ]
        page = ranker.recommend(history, mode="accurate", candidates=ids[new].tolist(), now=now)
        pages = [[item.item_id for item in page]]
        for fade in FADES:
            scores = vectors[new] @ (fade ** np.arange(len(items))[::-1] @ vectors[items])
            pages.append(ids[new[np.argsort(np.isin(new, items) * 1e9 - scores)[:10]]].tolist())
        gains.append([gain(each, answer) for each in pages])
    ours, *peers = np.array(gains).T
    print(f"{len(new):,} new items and {len(ours):,} users. nDCG@10: tacitrec {ours.mean():.4f}")
    for fade, peer in zip(FADES, peers, strict=True):
        error = 1.96 * (ours - peer).std() / len(ours) ** 0.5
        print(f"TF-IDF, fade {fade}: {peer.mean():.4f}. Our lead {(ours - peer).mean():.4f} ± {error:.4f}")


if __name__ == "__main__":
    main()

"""Python's answer to each question of the scorer interface, for device_sdk/js/test/engines/scorer.ts."""

from dataclasses import replace

import numpy as np

from conformance.old_formats import catalog_json
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.interface import SCORERS, History
from tacitrec_shared.scorers.mixture import Mixture
from tacitrec_shared.scorers.words import words

TEXTS = [
    "Crème BRÛLÉE, 2nd ed. (1997) 12 x 345",
    "Straße STRASSE ẞ İstanbul ıI ǅ ﬁne",
    "ΟΔΟΣ ΟΔΟΣ. Σ ΑΣΑ Ёжик й",
    "東京タワーとガギグ 寿 司 ｶﾞｷﾞ ＡＢＣ１２ ㍿ ™ ½",
    "한국어 제목 हिन्दी।शब्द عربي،كلمة ١٢ ภาษาไทย ต้มยำ ก كِتَاب שָׁלוֹם soft\xadhyphen",
    "pizza🍕night 𠮷野家 𝐁𝐨𝐥𝐝 a\u200db c\u00a0d e\tf g\x00h \ufeffi under_score back\\slash ^[x]",
    " ".join(f"w{n}" for n in range(70)),
    "語" * 70 + " late",
    "𠮷" * 1275 + " cut here",
    "",
]


def updated(contents):
    """As after a catalog update, which adds items with awkward titles and finds some of them trending."""
    old, count = contents.catalog, len(TEXTS) + 6
    like = range(0, len(old), len(old) // count)[:count]
    tags = [(*old.tags[row], *old.tags[row][:1], ("🍕", "ﬁ", "new")[row % 3]) for row in like]
    catalog = Catalog(
        [*old.ids, *(f"new-{n}" for n in range(count))],
        [*old.titles, *TEXTS, *(old.titles[row] for row in like[:6])],
        [*old.tags, *tags],
        [None] * (len(old) + count),
        {"Description": [None, 7.0, *[None] * (len(old) - 2), *(old.titles[row] for row in like)]},
    )
    if not contents.trends:
        return replace(contents, catalog=catalog)
    counts = contents.trends.padded(len(catalog))
    counts[len(old) :: 3] = counts.max(axis=0)
    return replace(contents, catalog=catalog, trends=replace(contents.trends, counts=Table.exact(counts)))


def history(contents, rng, entries, now, timed=True, lowest=0):
    """With repeats, baskets, dislikes, new items, items that have gone, and missing or late times."""
    items, tags = len(contents.catalog), contents.catalog.tags
    rows = rng.choice(items, min(entries, items), replace=False)
    rows[1::9] = np.setdiff1d(np.arange(items), rows)[::-1][: len(rows[1::9])]
    rows[2::7] = -1
    events = np.append(np.arange(len(rows)), rng.choice(len(rows), entries // 2)) if entries else rows
    times = (
        now + 3600 - np.round(np.exp(rng.uniform(4, 17, len(events))), -4) + rng.uniform(0, 0.7, len(events))
    )
    times[rng.random(len(events)) < (0.1 if timed else 1)] = np.nan
    latest = np.full(len(rows), np.nan)
    np.fmax.at(latest, events, times)
    levels = rng.choice([0, 0.25, 0.5, 0.75, 1, 1, 1][lowest:], len(rows)).astype(np.float32)
    weights = rng.uniform(0.3, 2, len(events))
    remembered = {
        int(entry): (*tags[rng.integers(items)], "unheard of") for entry in np.flatnonzero(rows < 0)
    }
    each_entry = rows, levels, weights[: len(rows)].astype(np.float32), rng.random(len(rows)) < 0.5, latest
    likes = weights * (levels[events] >= contents.feedback.like_level)
    return History(*each_entry, remembered, events, likes, times, now)


def plain(value):
    if not isinstance(value, np.ndarray):
        return list(value.items()) if isinstance(value, dict) else value
    return np.where(np.isnan(value), None, value).tolist()


def probe(contents, update, seed=0):
    contents, rng = updated(contents) if update else contents, np.random.default_rng(seed)
    scorer, items, trends = SCORERS[contents.scorer](contents), len(contents.catalog), contents.trends
    mixture = Mixture(contents.accounts, contents.popularity) if contents.accounts else None
    now = trends.as_of + trends.half_life if trends else 1.7e9
    histories = {
        "nothing": history(contents, rng, 0, now),
        "one like": history(contents, rng, 1, now, lowest=4),
        "a few": history(contents, rng, 6, now, lowest=2),
        "untimed": history(contents, rng, 20, now, timed=False),
        "before the trends": history(contents, rng, 12, now - 1e9),
        "many": history(contents, rng, min(items // 2, 150), now + 1e7),
    }
    rows = np.array([*rng.choice(items, 16, replace=False), items - 1, items - 2])

    def case(name, history):
        profile = scorer.profile(history)
        own = history.rows[history.rows >= 0][:2]
        asked = np.array([*np.argsort(-profile.relevance)[:10], *own, *rows[-6:]])
        answers = {
            "name": name,
            "asked": asked,
            "personalized": bool(profile.personalized),
            "relevance": profile.relevance,
            "calibrated": profile.calibrated(np.zeros(items, bool)),
            "similarity": profile.similarity(),
            "predictions": profile.predict(np.append(-1, asked)),
            "causes": [cause or (None, None) for cause in profile.causes(asked)],
        }
        if mixture:
            weights = mixture.weights_for(history, contents)
            answers |= {"weights": weights, "mixed": mixture.scores(weights)[1]}
            answers["favourers"] = [mixture.favourer(weights, row) for row in asked]
        given = {field: plain(value) for field, value in history._asdict().items()}
        return {key: plain(value) for key, value in answers.items()} | {"history": given}

    return {
        "words": [(text, words(text)) for text in TEXTS],
        "catalog": catalog_json(contents.catalog),
        "trends": trends and trends.to_json() | {"counts": plain(trends.counts.values().ravel())},
        "rows": plain(rows),
        "likeness": plain(scorer.likeness(rows, rows)),
        "cases": [case(*each) for each in histories.items()],
    }

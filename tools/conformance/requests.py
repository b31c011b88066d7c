"""Made-up calls of every ranking method, and a catalog update that gives any bundle things to filter on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from conformance.questions import UNKNOWN, Json, some
from tacitrec import Bundle
from tacitrec_shared.format.catalog import Catalog, Cell
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.promotions import Promotion
from tacitrec_shared.scorers.recency import DAY

NEW_IDS = ["__proto__", "constructor", "10", "9", "\U0001f350", "\uff21", *(f"new {n}" for n in range(6))]
# The last new items have these titles, in pairs of near twins.
TWINS = ["ต้มยำกุ้งน้ำข้น", "ต้มยำปลา", "된장찌개", "차돌된장찌개", "Große Tasse", "GROSSE Schale"]
NUMBER, TRUTH, LIST, TEXT = "case number", "case truth", "case list", "__proto__"
DATE, CODE, PATH = "case date", "case code", "case path"
CELLS: dict[str, list[Cell]] = {
    NUMBER: [0.0, 9.99, 12.0, None, -1.5, 1.0, 250.0],
    TRUTH: [True, False, None],
    LIST: [("Nuts", "milk"), ("milk",), (), ("soy", "eggs", "NUTS"), None],
    TEXT: [
        *(
            "Nuts and Milk.",
            "soy | nuts",
            "['nuts', 'soy']",
            "peanuts",
            "",
            None,
            "ÉCLAIR",
            "12",
            "sand/eggs",
        ),
        *("andérol, milk", "toString", "GROSSE", "<3", " Unknown", "N/A"),
    ],
    DATE: ["2024-12-31", "2025-01-01", "2025-01-01T23:30:00Z", None, "2025-01-02 01:00:00.5+02:00"],
    CODE: ["9007199254740993", "9007199254740992", "7", "007", "yes"],
    PATH: [
        ("Toys > Outdoor",),
        ("Toys>Outdoor>Balls", "Sport"),
        ("Toys > Indoor",),
        ("Home & Garden",),
        ("Home",),
    ],
    "title_de": ["Herr, du wirst gejagt", None, "Drachen {title} $&"],
    "Title_de-AT": [None, None, "Paradeiser", ("Erdäpfel", "roh")],
    "title_pt_BR": ["Pipa", ""],
}
CONDITIONS: list[Json] = [
    *({NUMBER: each} for each in (9.99, "12", ["-1.5", None], True, {"min": 1, "max": 12}, {"max": 0})),
    {NUMBER: {"min": 0, "not": ["9.99", 250]}},
    *({TRUTH: each} for each in (True, "No", 0, {"not": "yes"}, {"min": 1})),
    *({LIST: each} for each in ("nuts", "nuts, milk", ["eggs", "milk"], [], {"not": "Nuts"})),
    *({TEXT: each} for each in ("nuts", "éclair", 12, "", "tostring", "constructor")),
    *({TEXT: {"not": each}} for each in ("nuts", ["milk", None], "s", "érol", "andérol")),
    {NUMBER: {"min": 1}, LIST: {"not": "soy"}, TRUTH: {}},
    *(
        {LIST: {"not": each}}
        for each in ("nuts, eggs", "eggs|milk", " nuts\u00a0", "soy and milk", '["soy"]', None)
    ),
    *({TEXT: each} for each in ("große", "<3", "E\u0301clair", {"not": "soy; Nuts and Milk."})),
    *({NUMBER: each} for each in ({"min": 1, "max": None}, {"min": None}, {"max": "9.99"})),
    *(
        {DATE: each}
        for each in ({"min": "2025-01-01"}, {"max": "2025-01-01"}, "2025-01-01", {"not": "2024-12-31"})
    ),
    {DATE: {"min": "2025-01-01T23:00:00.5Z", "max": "2025-01-02T00:00+01"}},
    *({CODE: each} for each in ({"not": "9007199254740993"}, 7, {"not": 7}, "007", True)),
    *({PATH: each} for each in ("toys", "Toys › Outdoor", "Outdoor", "Home")),
    *({PATH: {"not": each}} for each in ("Toys", "Toys > Outdoor", "Outdoor", "Home & Garden")),
]
REFUSED: list[Json] = [
    *(
        {UNKNOWN: 1},
        {TEXT: {"min": 1}},
        {NUMBER: {"over": 1}},
        {LIST: [[1]]},
        {LIST: {"not": {"nuts": True}}},
    ),
    *(
        {NUMBER: each}
        for each in ("<3", {"not": "cheap"}, "1,5", {"min": True}, {"min": [1]}, {"max": "2025-01-01"})
    ),
    *(
        {DATE: each}
        for each in ({"min": 2025}, {"min": "2025-02-30"}, {"not": "January"}, {"max": "1/2/2025"})
    ),
    *({TRUTH: "maybe"}, {TEXT: ">= 3"}, {CODE: {"not": 1e19}}),
]
MUTES: list[Json] = [
    {TEXT: "milk"},
    {PATH: "Toys", TRUTH: True},
    {NUMBER: {"not": [250, 12.0, 250], "min": 1, "max": None}},
    {CODE: ["\uff21", "\U0001f350", 7, True, None, -1.5, "7"]},
    {UNKNOWN: "a column that has gone"},
]


def catalog_update(bundle_id: str, contents: Contents, now: float) -> CatalogUpdate:
    """It adds columns and items, withdraws and expires some, and has pins and boosts."""
    base = contents.catalog
    old = list(base.ids[:60])
    new = [each for each in NEW_IDS if each not in base.row_of()]
    copied = base.select([*old, *(old * len(new))[: len(new)]] if old else new)
    ids = [*old, *new]
    columns = {name: [cells[row % len(cells)] for row in range(len(ids))] for name, cells in CELLS.items()}
    expires = [now + (row % 3 - 1) if row % 13 == 5 else None for row in range(len(ids))]
    titles = [*copied.titles[: -len(TWINS)], *TWINS][-len(ids) :]
    tags = [*copied.tags[: -len(TWINS)], *[()] * len(TWINS)][-len(ids) :]
    items = Catalog(ids, titles, tags, expires, {**copied.columns, **columns})
    update = CatalogUpdate(bundle_id, 1, items, frozenset(ids[2::17]))
    start = max(now, 0) + DAY  # so that most calls are free of them
    promotions = (
        *(Promotion(start, start + DAY, item, 1) for item in (ids[-1], ids[2], UNKNOWN, ids[-3], ids[-1])),
        Promotion(start + DAY, start + 2 * DAY, ids[-2], 0),
        Promotion(start, start + 2 * DAY, where={LIST: "milk"}, factor=3.7),
        Promotion(start, start + DAY, where={TRUTH: False}, factor=0.23),
        Promotion(start, start + DAY, where={UNKNOWN: 1}, factor=9),
    )
    return replace(update, promotions=promotions)


def requests(contents: Contents, update: CatalogUpdate, asked: Json, seed: int) -> Iterator[Json]:
    """The calls, without their answers. Each names a history among the `cases` of `asked`."""
    rng, modes = np.random.default_rng(seed), Bundle("", contents).modes
    names = [case["name"] for case in asked["cases"]]
    ids, changed, now = contents.catalog.ids, list(update.items.ids), asked["now"]
    brief = cycle(name for name in names if name != "long")
    for updated, found in (
        (False, _of_every_mode(contents, modes, names)),
        (False, _of_other_methods(ids, brief, rng)),
        (True, _of_other_methods(changed[::-1], brief, rng)),
        (True, _filtered(modes, changed, brief, now)),
        (True, _promoted(contents, modes, changed, now)),
        (True, _refused(modes, changed)),
    ):
        for call in found:
            yield {**call, "updated": updated, "arguments": {"now": now} | call["arguments"]}


def _call(method: str, history: str | None, **arguments: object) -> Json:
    return {"method": method, "history": history, "arguments": arguments}


def _of_every_mode(contents: Contents, modes: Sequence[str], names: list[str]) -> Iterator[Json]:
    for name, other in zip(names, cycle(modes[1:])):
        yield _call("recommend", name, k=10)
        yield _call("recommend", name, k=10, mode=other)
    for mode in modes:
        yield _call("recommend", "three likes", k=12, mode=mode)
        yield _call("recommend", "three likes", k=0, mode=mode)
    for name in ("habits", "the same items again", "every action"):
        had = {"candidates": list(contents.catalog.ids[:12]), "k": 12, "mode": modes[0]}
        yield from (_call("recommend", name, again=again, **had) for again in (True, False, None))
        yield _call("recommend", name, k=20, again="only")
    yield _call("recommend", "habits", k=10, again="only", mode="popular")
    if trends := contents.trends:
        for lag in (-5, -1, 0.5, 3.5, 30):
            moment = round(trends.as_of + lag * trends.half_life)
            for mode in sorted({modes[0], "trending", "accounts"}.intersection(modes)):
                yield _call("recommend", "empty", k=10, mode=mode, now=moment)
    if "balanced" in modes:
        for mode, k, reranking in (
            ("balanced", 20, {"quality": 0.5, "long_tail": 0.3, "variety": 0.6, "caps": {"tags": 6}}),
            ("balanced", 40, {"variety": 1}),
            ("balanced", 10, {"quality": 0, "long_tail": 0, "variety": 0}),
            ("discover", 20, {"long_tail": 0.5}),
            ("discover", 10, {"caps": {"tags": 2}}),
        ):
            for name in ("three likes", "old, recent and future"):
                yield _call("recommend", name, k=k, mode=mode, reranking=reranking)


def _of_other_methods(ids: Sequence[str], names: Iterator[str], rng: np.random.Generator) -> Iterator[Json]:
    common = ids[:40]
    yield _call("ask", "empty", k=8)
    yield _call("ask", "the same items again", k=5, exclude=list(ids[:20:3]))
    yield _call("ask", next(names), k=20, candidates=some(ids, 15, rng))
    for item_id in (*some(common, 2, rng), *ids[:1], *ids[-1:], UNKNOWN):
        yield _call("similar", None, item_id=item_id, k=8)
    for basket in (some(common, 2, rng), [*some(ids, 4, rng), UNKNOWN], [*ids[:1], *ids[:1], UNKNOWN], []):
        yield _call("similar", None, item_id=basket, k=8, exclude=some(common, 5, rng))
    yield _call("similar", None, item_id=list(ids[:32]), k=5)
    for keep in (0, 0.3, 0.5, 1):
        offered = [UNKNOWN, *some(common, 6, rng), f"{UNKNOWN} either", *some(ids, 6, rng)]
        offered += list(ids[:1]) * 2
        yield _call("rerank", next(names), item_ids=offered, keep=keep)
    yield _call("rerank", "habits", item_ids=[])


def _filtered(modes: Sequence[str], ids: list[str], names: Iterator[str], now: float) -> Iterator[Json]:
    for where in CONDITIONS:  # the page holds all that passes
        yield _call("recommend", "empty", k=25, mode="quality", candidates=ids[-25:], where=where)
    for mode in modes:
        yield _call(
            "recommend", next(names), k=10, mode=mode, where={LIST: {"not": "nuts"}}, exclude=ids[::4]
        )
        yield _call("recommend", "three likes", k=30, mode=mode, candidates=[*ids[:20:2], *ids[-8:], UNKNOWN])
    for moment in (now - 1, now, now + 1):
        yield _call("recommend", "empty", k=10, mode="quality", candidates=ids[5::13], now=moment)
    for caps in ({LIST: 2}, {NUMBER: 1, TEXT: 1}, {TRUTH: 2}):
        yield _call("recommend", "three likes", k=12, candidates=ids, reranking={"caps": caps})
    for mode in modes:
        yield _call("recommend", "three likes", k=8, mode=mode, reranking={"caps": {LIST: 1, TRUTH: 3}})
        yield _call("recommend", "three likes", k=8, mode=mode, muted=MUTES, pins={ids[0]: 0, ids[1]: 1})
    for mute in MUTES:
        yield _call("recommend", "empty", k=25, mode="quality", candidates=ids[-25:], muted=[mute])
    for basket in (ids[0], ids[:2]):
        yield _call("similar", None, item_id=basket, k=8, candidates=ids, reranking={"caps": {LIST: 1}})
        yield _call("similar", None, item_id=basket, k=8, muted=MUTES)
    yield _call("ask", "empty", k=8, muted=MUTES)
    yield _call("rerank", "three likes", item_ids=[*ids[:12], UNKNOWN], muted=MUTES)
    for locale in ("de", "de-AT", "de_CH.UTF-8", "pt", "fr"):
        yield _call("similar", None, item_id=ids[2], k=12, candidates=ids[:16]) | {"locale": locale}
    for twin in ids[-len(TWINS) :]:
        yield _call("similar", None, item_id=twin, k=1, candidates=ids[-len(TWINS) :])
    yield _call("ask", "three likes", k=5, where={TRUTH: True})
    yield _call("similar", None, item_id=ids[:2], k=5, where={LIST: "milk"})
    for conditions in ({TRUTH: False}, {}):
        yield _call("rerank", "three likes", item_ids=[*ids[:12], UNKNOWN], where=conditions)


def _promoted(contents: Contents, modes: Sequence[str], ids: list[str], now: float) -> Iterator[Json]:
    tags = Counter(tag for each in contents.catalog.tags for tag in each).most_common(1)
    boosts = [[{LIST: "nuts"}, 7.3], [{TRUTH: True}, 0.41], *([{"tags": tag}, 1.9] for tag, _ in tags)]
    pins = {ids[-2]: 3, ids[-12]: 0, ids[2]: 2, UNKNOWN: 4, ids[-4]: 9, ids[-5]: 10}
    for mode in modes:
        yield _call("recommend", "three likes", k=10, mode=mode, pins=pins, boosts=boosts)
        yield _call("recommend", "three likes", k=10, mode=mode, now=now + DAY)
    yield _call("recommend", "empty", k=10, now=now + DAY, pins={ids[-6]: 1, ids[-3]: 5})
    yield _call("recommend", "empty", k=2, now=now + DAY)
    yield _call("recommend", "empty", k=5, now=now + DAY, promotions=False)
    yield from (_call("recommend", "empty", k=5, now=now + days * DAY) for days in (2, 3))
    yield _call("recommend", "empty", k=10, pins=pins, candidates=[ids[0], ids[-2], ids[-4]])
    yield _call("recommend", "empty", k=3, pins={ids[-2]: 2}, candidates=[ids[-2]])
    yield _call("recommend", "empty", k=10, pins=pins, exclude=[ids[-2]], boosts=[])
    yield _call("recommend", "empty", k=5, mode="quality", boosts=[[{LIST: "nuts"}, 1e200]])
    for item_id in (ids[0], ids[:3]):
        yield _call("similar", None, item_id=item_id, k=10, pins=pins, boosts=boosts, now=now + DAY)
    for keep in (0, 0.4):
        offered = [UNKNOWN, *ids[:6], *ids[-3:]]
        yield _call("rerank", "three likes", item_ids=offered, keep=keep, pins=pins, boosts=boosts)


def _refused(modes: Sequence[str], ids: list[str]) -> Iterator[Json]:
    mutes: list[object] = [MUTES[0], [{}], [{LIST: []}], [{NUMBER: {"min": None}}]]
    wrong: list[Json] = [
        *({"mode": mode} for mode in ("adaptive", "constructor", "panel", "trending") if mode not in modes),
        *({"where": each} for each in REFUSED),
        *({"muted": each} for each in mutes),
        *({"pins": each} for each in ({ids[0]: -1}, {ids[0]: 1, ids[1]: 1})),
        *({"boosts": [each]} for each in ([{TRUTH: True}, 0], [{UNKNOWN: 1}, 2])),
        *({"reranking": each} for each in ({"variety": 2}, {"caps": {"tags": 0}})),
        {"k": -1},
        {"again": "always"},
        {"exclude": ids[0]},
    ]
    yield from (_call("recommend", "empty", **{"k": 5} | each) for each in wrong)
    yield _call("rerank", "empty", item_ids=ids[:2], keep=1.5)

"""The contract that every kind of scorer keeps, and what it takes to add a kind or a mode."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np
import pytest

from bundles import ROOT, as_bundle, tags_contents, world_bundle
from conformance.made_up import made_up
from tacitrec import MODES, Bundle, Event, Ranker, Recommender, _modes
from tacitrec_server.commands._main import main
from tacitrec_server.training.graph import model_onnx
from tacitrec_shared.scorers.interface import SCORERS, Cause, Profile, Scorer

NOW = datetime(2030, 1, 1, tzinfo=UTC)
STORED = {"metacf": "format-1", "sequence": "format-2"}


def bundle_of(kind):
    if kind in STORED:
        return Bundle.load(ROOT / "tests/released" / STORED[kind] / "model.bundle")
    if kind == "channels":
        return as_bundle(replace(made_up(), onnx=model_onnx()))
    trained = world_bundle()._contents
    tables = {name: trained.tables[name] for name in ("popularity", "quality")}
    return as_bundle(replace(trained, scorer=kind, tables=tables, onnx=b"", tags=()))


@pytest.fixture(params=sorted(SCORERS))
def bundle(request):
    return bundle_of(request.param)


def history_in(bundle):
    """Timed and out of order, with a repeat, a rating, a dislike and an item that has left the catalog."""
    ids, day = bundle.item_ids, timedelta(days=1)
    return [
        Event(ids[30], "like", time=NOW - 9 * day),
        Event(ids[31], rating=5, time=NOW - 40 * day),
        Event(ids[30], "purchase", time=NOW - 2 * day),
        Event(ids[32], "dislike", time=NOW - day),
        Event("gone", "like", time=NOW - day, tags=bundle.item(ids[33]).tags),
        Event(ids[-1], "like"),
    ]


def test_a_scorer_answers_every_question_of_the_interface(bundle):
    query = Ranker(bundle)._query(history_in(bundle), now=NOW)
    profile, scorer, rows = query.profile, query.model.scorer, np.array([0, 5, 30, len(bundle.item_ids) - 2])
    assert profile.history.event_entries.tolist() == [0, 1, 0, 2, 3, 4]
    assert profile.personalized
    for scores in (profile.relevance, profile.similarity(), scorer.baseline):
        assert scores.shape == (len(bundle.item_ids),) and np.isfinite(scores).all()
    assert not np.allclose(profile.relevance, scorer.baseline)
    assert np.isfinite(profile.predict(np.append(rows, -1))).all()
    assert profile.predict(rows).shape == (4, 3)
    likeness = scorer.likeness(rows, rows)
    assert likeness == pytest.approx(likeness.T, abs=1e-5)
    assert likeness.argmax(axis=1).tolist() == [0, 1, 2, 3] and np.abs(likeness).max() <= 1.001
    assert scorer.likeness(rows[:1], rows[1:]) == pytest.approx(likeness[:1, 1:], abs=1e-5)


def test_a_cause_is_a_liked_entry_that_lifts_the_item(bundle):
    ranker, history = Ranker(bundle), history_in(bundle)
    page = ranker.rerank(history, bundle.item_ids, now=NOW)[:40]
    cited = {item.reason.item_id for item in page} - {None}
    assert cited and cited <= {event.item_id for event in history if event.action != "dislike"}


def test_an_empty_history_is_not_personal(bundle):
    assert not Ranker(bundle).rerank([], bundle.item_ids[:3]).personalized


def test_both_backends_agree(bundle):
    history, ids = history_in(bundle), [*bundle.item_ids[::7], "unknown"]
    plain, graph = (Ranker(bundle, backend) for backend in ("numpy", "onnxruntime"))
    assert graph.scores(history, now=NOW) == pytest.approx(plain.scores(history, now=NOW), abs=1e-3)
    chances = [
        [each.probability for each in ranker.predict(history, ids, now=NOW)] for ranker in (plain, graph)
    ]
    assert chances[0] == pytest.approx(chances[1], abs=1e-3)


def test_one_class_adds_a_kind_of_scorer(monkeypatch):
    monkeypatch.setitem(SCORERS, "next-row", None)  # so that it is taken out again

    class NextRow(Scorer):
        kind, summary = "next-row", "the rows after the latest event's"

        def profile(self, history):
            return After(self, history)

        def likeness(self, rows, others):
            return np.equal.outer(rows, others).astype(np.float32)

    class After(Profile):
        personalized = True

        @cached_property
        def relevance(self):
            latest = self.history.rows[self.history.event_entries[-1:]].sum()
            return -((np.arange(8, dtype=np.float32) - latest) % 8)

        def causes(self, rows):
            return [Cause("history", self.history.event_entries[-1])] * len(rows)

    contents = tags_contents(dict.fromkeys("abcdefgh", ()), scorer="next-row")
    ranker, history = Ranker(as_bundle(contents)), [Event("b"), Event("f"), Event("b")]
    page = ranker.recommend(history, 3)
    assert [(item.item_id, item.reason.item_id) for item in page] == [("c", "b"), ("d", "b"), ("e", "b")]
    others = ranker.recommend(history, 4, mode="discover"), ranker.ask(history, 4), ranker.similar("a", 4)
    assert set(map(len, others)) == {4}


def test_one_function_adds_a_mode(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(_modes._table, "newest", None)

    @_modes.mode("newest", "Just in", "The latest additions.")
    def newest(query, k):
        rows = np.arange(len(query.blocked), dtype=np.float32)
        return query.top(rows, k, "newest", query.reasons.by_popularity, False)

    path = tmp_path / "model.bundle"
    path.write_bytes(tags_contents(dict.fromkeys("abc", ())).to_bytes())
    assert MODES["newest"].label == "Just in"
    with Recommender(tmp_path, fallback_bundle=path) as rec:
        assert "newest" in rec.modes
        assert [item.item_id for item in rec.recommend(mode="newest", exclude=["b"])] == ["c", "a"]
    assert main(["recommend", str(path), "--mode", "newest"]) == main(["inspect", str(path)]) == 0
    assert "popular, newest" in capsys.readouterr().out

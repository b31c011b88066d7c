"""The JavaScript SDK against Python's answers: in three engines, for each kind of scorer."""

import functools
import json
from dataclasses import replace

import numpy as np
import pytest

from bundles import ROOT, world_bundle_path
from conformance.made_up import made_up
from conformance.parts import PARTS
from javascript.engines import ENGINES, build, need_node, runner
from javascript.probe import probe
from tacitrec_server.commands._main import main
from tacitrec_shared.format.contents import read_contents
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.interface import SCORERS
from tacitrec_shared.scorers.legacy.sequence import LEADING

ITEMS, LEARNED, WIDTH, HIDDEN = 100, 70, 8, 12


def small():
    """Release 0.2's sequence model, cut down for Hermes, and given rare items and repeats."""
    contents = read_contents(ROOT / "tests" / "released" / "format-2" / "model.bundle")[1]
    rng = np.random.default_rng(0)
    tables, length = contents.tables, contents.learned + 1 + len(contents.tags)
    sums, width = len(tables["decays"].stored), len(tables["encoder_scale"].stored)
    rows = [*range(LEARNED), *range(contents.learned, length)]
    state = [c * width + n for c in range(sums) for n in range(WIDTH)]
    inputs = [*state, *range(sums * width, len(tables["encoder_in"].stored))]
    kept = dict.fromkeys(("biases", "traits", "facts"), np.s_[rows]) | {
        "popularity": np.s_[:LEARNED],
        "quality": np.s_[:ITEMS],
        "vectors": np.s_[rows, :WIDTH],
        "encoder_in": np.s_[inputs, :HIDDEN],
        "encoder_out": np.s_[:HIDDEN, : LEADING + WIDTH],
        "encoder_gate": np.s_[:, state],
        "encoder_bias": np.s_[:, : LEADING + WIDTH],
        "encoder_scale": np.s_[:WIDTH],
    }
    cut = {name: Table.exact(tables[name].values()[part]) for name, part in kept.items()}
    repeats = {name: each.stored.shape for name, each in tables.items() if name.startswith("repeat_")}
    for name, shape in (repeats | {"aptitudes": len(rows)}).items():
        cut[name] = Table.quantized(rng.normal(0, 0.3, shape))

    def within(groups):
        return [
            replace(g, items=g.items[g.items < ITEMS], values=g.values[g.items < ITEMS]) for g in groups[:6]
        ]

    return replace(
        contents,
        catalog=contents.catalog.select(contents.catalog.ids[:ITEMS]),
        learned=LEARNED,
        tables=tables | cut,
        accounts=within(contents.accounts),
        panel=within(contents.panel),
        trends=replace(contents.trends, counts=Table.exact(contents.trends.counts.values()[:ITEMS])),
        settings=replace(contents.settings, repeat_after_days=5, hiding_actions=("purchase", "like")),
    )


LISTS, TAGS = (ROOT / "tests" / "compatibility" / f"{name}.bundle" for name in ("lists", "tags"))
EVERYWHERE = {"channels": made_up, "sequence": small, "tags": lambda: TAGS, "none": lambda: LISTS}
# Hermes interprets, and would take minutes over these.
FULL_SIZE = {
    "world": world_bundle_path,
    "metacf": lambda: ROOT / "tests" / "released" / "format-1" / "model.bundle",
}


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    need_node()
    path = tmp_path_factory.mktemp("guest") / "guest.js"
    path.write_text(build("test/engines/guest.ts", "--format=iife"), "utf-8")
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A bundle and its cases. The parts beyond ranking hardly depend on the scorer, so one has them."""

    @functools.cache
    def files(name):
        folder, made = tmp_path_factory.mktemp(name), (EVERYWHERE | FULL_SIZE)[name]()
        bundle, cases = folder / "model.bundle", folder / "cases.json"
        bundle.write_bytes(made.read_bytes() if hasattr(made, "read_bytes") else made.to_bytes())
        without = [] if name == "channels" else [f"--without={part}" for part in PARTS]
        assert main(["conformance", str(bundle), "--out", str(cases), *without]) == 0
        answers = {"scorer": probe(read_contents(bundle)[1], update=name in EVERYWHERE)}
        cases.write_text(json.dumps(json.loads(cases.read_bytes()) | answers))
        return bundle, cases

    return files


def spoiled(cases, path):
    """Three wrong answers, and none of the slower cases."""
    data = json.loads(cases.read_bytes())
    data = {key: value for key, value in data.items() if key not in (*PARTS, "calls")}
    data["cases"], data["scorer"]["cases"] = data["cases"][1:2], data["scorer"]["cases"][1:2]
    data["cases"][0]["scores"]["values"][0] += 0.01
    data["random"][0]["uniform"][4] /= 2
    data["scorer"]["cases"][0]["relevance"][-1] += 0.01
    path.write_text(json.dumps(data))
    return path


def test_every_kind_of_scorer_is_covered():
    assert {*EVERYWHERE, *FULL_SIZE} == {*SCORERS, "world"}


def test_every_engine_passes_every_case_and_can_fail(guest, files, tmp_path):
    """One test, so that parallel workers do not each write the cases."""
    failures = {}
    for engine in ENGINES:
        with runner(engine, guest) as run:
            for name in EVERYWHERE | ({} if engine == "hermes" else FULL_SIZE):
                result = run(*files(name))
                assert result["checks"] > 100, (engine, name, result)
                failures |= {f"{name} in {engine}": result["failures"]} if result["failures"] else {}
            bundle, cases = files("channels")
            assert len(run(bundle, spoiled(cases, tmp_path / "wrong.json"))["failures"]) == 3
    assert not failures, json.dumps(failures, indent=1)

"""The competitive voting model, its files, and `tacitrec votes`."""

import csv
import json
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from tacitrec_server.commands._main import main
from tacitrec_server.config import Config
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.read_events import read_events
from tacitrec_server.errors import InputError
from tacitrec_server.training import Dataset, train
from tacitrec_server.votes.bias import FORMS, bias_json, read_bias
from tacitrec_server.votes.fit import debias, measured_helpfulness
from tacitrec_server.votes.helpfulness import naive_helpfulness, read_helpfulness
from tacitrec_server.votes.log import read_vote_log
from tacitrec_shared.format.catalog import Catalog

votes = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/votes.py")))
HEADER = "trial,group,item,position,score,chosen\n"
SMALL = HEADER + "1,q,a,1,9,1\n1,q,b,2,-3,0\n2,q,b,1,4,1\n2,q,a,2,0,0\n3,q,a,1,5,1\n3,q,b,2,5,0\n"


@pytest.fixture(scope="module")
def frozen():
    return votes.simulate(0, "position, twice that", groups=16, votes=200)


@pytest.fixture
def save(tmp_path):
    def save(content, name="log.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return save


def as_csv(log):
    columns = zip(log.trial.tolist(), log.option, log.cues.tolist(), log.chosen.tolist(), strict=True)
    rows = ((trial, *log.options[option], *cues, int(chosen)) for trial, option, cues, chosen in columns)
    return csv_bytes(("trial", "group", "item", *log.cue_names, "chosen"), rows).decode()


@pytest.mark.parametrize("form", FORMS)
def test_a_frozen_order_is_undone_and_the_bias_survives_its_file(frozen, form, save):
    log, randomized, true = frozen
    result = debias(log, randomized, form)
    unseen = np.unique(log.group[~result.measured])
    assert len(unseen) == 8
    naive, fitted = (votes.divergence(true, h, log, unseen) for h in (result.naive, result.helpfulness))
    assert fitted <= 0.4 * naive
    again = read_bias(save(bias_json(result.bias).decode(), "bias.json"))
    assert again.alpha(log) == pytest.approx(result.bias.alpha(log))


def test_votes_with_no_bias_give_none(frozen):
    randomized = frozen[1]
    bias = debias(randomized, randomized).bias
    assert bias.alpha(randomized) == pytest.approx(1, abs=0.1)


def test_helpfulness_is_the_log_share_of_the_votes(save):
    expected = np.log(np.array([2 / 3, 1 / 3]) + np.exp(-6)) + 6
    assert naive_helpfulness(read_vote_log(save(SMALL))) == pytest.approx(expected)


def test_the_command_fits_a_bias_and_then_reuses_it(frozen, save, tmp_path):
    log, randomized = str(save(as_csv(frozen[0]))), str(save(as_csv(frozen[1]), "randomized.csv"))
    first, second = tmp_path / "first", tmp_path / "second"
    assert main(["votes", log, "--randomized", randomized, "--out", str(first)]) == 0
    assert main(["votes", log, "--bias", str(first / "bias.json"), "--out", str(second)]) == 0
    weights = json.loads((first / "bias.json").read_text())["weights"]
    assert weights["position"] > 0.08 > abs(weights["votes"])
    fitted, reused = (
        list(csv.DictReader((out / "helpfulness.csv").read_text().splitlines())) for out in (first, second)
    )
    assert list(fitted[0]) == ["group", "item_id", "naive", "helpfulness"]
    unmeasured = [
        [float(row["helpfulness"]) for row in rows if int(row["group"][1:]) >= 8] for rows in (fitted, reused)
    ]
    assert unmeasured[0] == pytest.approx(unmeasured[1], abs=0.01)
    assert len(read_helpfulness(first / "helpfulness.csv")) == len(frozen[0].options)


def test_a_trial_with_no_choice_is_left_out_with_a_warning(save):
    said = []
    log = read_vote_log(save(SMALL + "4,q,a,1,5,0\n4,q,c,2,5,0\n5,r,d,1,5,0\n"), progress=said.append)
    assert log.trials == 3
    assert "left out 2" in said[-1]
    result = debias(log, log)
    assert np.isfinite([*result.naive, *result.helpfulness, *result.bias.weights.values()]).all()


def test_a_cue_that_never_varies_has_no_weight(save):
    log = read_vote_log(save(SMALL))
    log = replace(log, cues=log.cues * [1, 0])
    assert debias(log, log).bias.weights["score"] == 0


@pytest.mark.parametrize(
    "content",
    [
        SMALL + SMALL,
        "Votes of May\n\n" + SMALL.replace(",", ";").replace("9", "9,0"),
        SMALL.replace(",1\n", ",Yes\n").replace(",0\n", ",FALSE\n"),
        SMALL.replace("group,item,position", "Question ID,Answer,Rank"),
        SMALL.replace("\n", ",note\n"),
    ],
)
def test_a_variant_reads_as_the_clean_log(save, content):
    assert as_csv(read_vote_log(save(content))) == as_csv(read_vote_log(save(SMALL)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER, "no votes"),
        (HEADER + "1,q,a,1,5,0\n", "no trial has a choice"),
        (SMALL + "4,q,a,1,many,1\n", "row 8: the score 'many'"),
        (SMALL + "4,q,a,1,1e300,1\n", "row 8.*limit"),
        (SMALL + "4,q,a,1,5,2\n", "row 8.*0 or 1"),
        (SMALL + "3,q,b,3,5,0\n", "row 8.*twice"),
        (SMALL.replace(",q,", ",other,"), "same group and item ids"),
    ],
)
def test_a_bad_log_gets_a_message(save, content, message):
    randomized = read_vote_log(save(SMALL))
    with pytest.raises(InputError, match=message):
        debias(read_vote_log(save(content)), randomized)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer"),
        ({"form": "cubic"}, "unknown form"),
        ({"weights": {}}, "lacks 'position'"),
        ({"intercept": float("nan")}, "out of range"),
        ({"form": "mlp", "node": [[[1]]], "edge": []}, "do not fit"),
    ],
)
def test_a_damaged_bias_is_refused(save, change, message):
    log = read_vote_log(save(SMALL))
    saved = json.loads(bias_json(debias(log, log).bias))
    with pytest.raises(InputError, match=message):
        read_bias(save(json.dumps(saved | change), "bias.json"))


def test_an_average_option_is_average_in_a_group_of_any_size(save):
    rows = [f"g{size},{size}-{n},{6 - np.log(size)}" for size in (2, 10) for n in range(size)]
    found = read_helpfulness(save("\n".join(["group,item_id,helpfulness", *rows])))
    assert found["2-0"] == pytest.approx(found["10-0"])


@pytest.mark.parametrize("epsilon", [4, "off"])
def test_helpfulness_is_the_prior_on_quality(save, epsilon):
    rows = (f"u{n},{item},{n % 5 + 1}\n" for n in range(600) for item in "abcdefgh")
    helpfulness = read_helpfulness(save("item_id,helpfulness\nx,1\ny,5\nz,3\n", "helpfulness.csv"))
    data = Dataset(read_events(save("".join(rows))), Catalog.of_ids(list("abcdefghxyz")), None, helpfulness)
    contents = train(data, Config(epsilon=epsilon, ring_defence=False))
    assert contents.learned >= 8 and contents.card["helpfulness"]
    assert contents.quality[contents.catalog.rows_of(list("xzy"))].argsort().tolist() == [0, 1, 2]


def test_the_published_weights_and_held_out_choices(real_data):
    log, randomized = (
        read_vote_log(real_data / f"answer-votes/{name}.csv") for name in ("social", "randomized")
    )
    bias, true = debias(log, randomized).bias, measured_helpfulness(log, randomized)
    assert bias.weights | {"intercept": bias.intercept} == pytest.approx(votes.PUBLISHED, abs=0.02)
    assert votes.held_out_hit_rate(log, true, "linear") > votes.hits(log, true[log.option]) / log.trials

"""The MetaCFNet benchmark, on a small generated split whose answer is known."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

sys.path.insert(0, str(Path(__file__).parents[2]))  # benchmarks/ is not installed

from benchmarks.metacfnet import __main__ as command
from benchmarks.metacfnet import baselines, training
from benchmarks.metacfnet.metrics import accuracy, entropy
from benchmarks.metacfnet.network import Matching, Representation
from benchmarks.metacfnet.sampling import MASKINGS, bags
from benchmarks.metacfnet.splits import Split, click_matrix, read_split, validation_split

from tacitrec_server.console.text import quiet
from tacitrec_server.errors import InputError

USERS, TASTES, ITEMS_A_TASTE = 96, 6, 12
SHORT = training.Schedule(clicks_per_batch=96, epochs=4, tuning_epochs=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each user clicks within one taste, and their negatives come from the others."""
    folder, rng = tmp_path_factory.mktemp("deepcf"), np.random.default_rng(0)
    items = np.arange(TASTES * ITEMS_A_TASTE)
    train, test = [], []
    for user in range(USERS):
        own = items % TASTES == user % TASTES
        held, *clicked = rng.choice(items[own], 8, replace=False)
        train += [f"{user}\t{item}\t5" for item in clicked]
        test.append("\t".join([f"({user},{held})", *map(str, rng.choice(items[~own], 49, replace=False))]))
    (folder / "toy.train.rating").write_text("\n".join(train))
    (folder / "toy.test.negative").write_text("\n".join(test))
    return folder


@pytest.fixture(scope="module")
def split(folder):
    return read_split(folder, "toy")


def one_case(candidates, seen=range(30)):
    seen = np.array(seen)
    return Split(click_matrix(np.ones_like(seen), seen, (2, 30)), np.array([0]), np.array([candidates]))


@pytest.mark.parametrize(("rank", "hit", "gain"), [(1, 1, 1), (3, 1, 0.5), (10, 1, 0.2891), (11, 0, 0)])
def test_accuracy_follows_the_rank(rank, hit, gain):
    scores = np.array([[1] + [2] * (rank - 1) + [0] * (20 - rank)], np.float32)
    result = accuracy(one_case(range(20)), scores)
    assert (result.hits[0], result.gains[0]) == pytest.approx((hit, gain), abs=1e-4)


def test_a_constant_score_does_as_well_as_chance():
    assert accuracy(one_case(range(20)), np.zeros((1, 20), np.float32)).hits == pytest.approx([0.5])


def test_a_negative_that_is_the_test_item_is_skipped():
    assert accuracy(one_case([4, 4, 5]), np.array([[1, 1, 0]], np.float32)).gains == pytest.approx([1])


def test_a_diverged_model_is_refused():
    with pytest.raises(ValueError, match="not finite"):
        accuracy(one_case([1, 2]), np.full((1, 2), np.nan, np.float32))


def test_keeping_to_seen_items_removes_the_leak():
    leaking, clean = one_case([29, 1, 2], seen=[1, 2]), one_case([1, 28, 29], seen=[1, 2])
    assert accuracy(leaking, baselines.unseen_first(leaking)).gains == pytest.approx([1])
    assert len(accuracy(leaking, baselines.unseen_first(leaking), least_clicks=1).gains) == 0
    assert accuracy(clean, baselines.unseen_first(clean)).gains == pytest.approx([0.5])
    assert accuracy(clean, baselines.unseen_first(clean), least_clicks=1).gains == pytest.approx([1])


def test_entropy_is_in_bits():
    assert entropy(np.array([0, np.log(3), -800, 800], np.float32)) == pytest.approx(
        [1, 0.8113, 0, 0], abs=1e-4
    )


def test_masking_keeps_a_uniform_share_of_each_row():
    users, items = np.divmod(np.arange(2000 * 100), 100)
    masked = bags(click_matrix(users, items, (2000, 100)), np.arange(2000), np.random.default_rng(0))
    shares = np.diff(masked.offsets.numpy(), append=len(masked.entries)) / 100
    assert np.quantile(shares, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.04)


def test_a_masked_row_holds_only_its_own_entries(split):
    masked = bags(split.clicks, np.arange(USERS), np.random.default_rng(0))
    for user, entries in enumerate(np.split(masked.entries.numpy(), masked.offsets.numpy()[1:])):
        assert set(entries) <= set(split.clicks[[user]].indices)


@pytest.mark.parametrize("examples", [5, 400])  # a tower takes its two products in either order
def test_the_branches_equal_the_thesis_equations_on_dense_inputs(split, examples):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    users, items = (rng.integers(size, size=examples) for size in split.clicks.shape)
    dense = torch.from_numpy(split.clicks.toarray()).float()
    row, column = dense[users], dense.T[items]
    inputs = bags(split.clicks, users), bags(split.clicks.T.tocsr(), items)
    rl, ml = Representation(*dense.shape), Matching(*dense.shape)
    for name, parameter in [*rl.named_parameters(), *ml.named_parameters()]:
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=0.1)

    product = (
        rl.row.layer(rl.row.projection(row)).relu() * rl.column.layer(rl.column.projection(column)).relu()
    )
    torch.testing.assert_close(rl(*inputs), rl.output(product).flatten())

    joined = torch.cat([ml.row.projection(row), ml.column.projection(column)], dim=1)
    weight = torch.cat([ml.row.layer.weight, ml.column.layer.weight])
    hidden = joined @ weight + ml.row.layer.bias + ml.column.layer.bias
    torch.testing.assert_close(ml(*inputs), ml.rest(hidden).flatten())


def test_validation_hides_one_training_click_a_user(split):
    validation = validation_split(split, np.random.default_rng(0))
    clicks, rest = split.clicks.toarray(), validation.clicks.toarray()
    assert np.argwhere(clicks != rest).tolist() == [
        [user, validation.candidates[user, 0]] for user in range(USERS)
    ]
    assert not rest[validation.users[:, None], validation.candidates].any()
    assert not clicks[validation.users[:, None], validation.candidates[:, 1:]].any()


def test_metacfnet_learns_tastes_that_popularity_cannot(split):
    stages = list(training.train(split, MASKINGS["both"], SHORT, quiet))
    assert [stage.name for stage in stages] == ["rl", "ml", "fused"]
    assert all(accuracy(split, stage.scores).hits.mean() > 0.9 for stage in stages)
    assert accuracy(split, baselines.popularity(split)).hits.mean() < 0.3


def test_the_test_items_do_not_steer_training(split):
    swapped = replace(split, candidates=split.candidates[:, ::-1])
    schedule = replace(SHORT, epochs=2)
    first, second = (
        list(training.train(each, MASKINGS["rows"], schedule, quiet)) for each in (split, swapped)
    )
    assert [stage.epoch for stage in first] == [stage.epoch for stage in second]
    np.testing.assert_allclose(first[-1].scores, second[-1].scores[:, ::-1], atol=1e-5)


def test_the_command_reports_plots_and_repeats_no_run(folder, tmp_path, capsys):
    arguments = [str(folder), "--out", str(tmp_path), "--splits", "toy", "--models", "none", "--epochs", "1"]
    command.main(arguments)
    first = capsys.readouterr()
    command.main([*arguments, "--plot", str(tmp_path / "entropy.png")])
    second = capsys.readouterr()
    assert "epoch 1" in first.err
    assert "epoch" not in second.err
    assert first.out == second.out
    assert first.out.count("not run") == 4
    assert (tmp_path / "entropy.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("text", "cause"), [(None, "No such file"), ("", "empty"), ("0\t1\n0\tx", "'x'.*row")]
)
def test_a_bad_file_is_named(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "toy.train.rating").write_text(text)
    with pytest.raises(InputError, match=rf"toy\.train\.rating.*{cause}"):
        read_split(tmp_path, "toy")

import pytest
import torch
from torch import nn

from tacitrec_server.scorers import optimizer
from tacitrec_server.scorers.tensors import rows_of
from tacitrec_server.scorers.workers import Workers

ITEMS = 400


def fitted(steps, resume_at=None):
    """Each step pulls ten of the rows toward 1."""
    model = nn.ParameterDict({"own": torch.zeros(ITEMS, 2), "gate": torch.zeros(1)})
    adam = optimizer.Optimizer(model, ITEMS, Workers(), 0.1, (0.9, 0.98))
    generator = torch.Generator().manual_seed(0)
    for step in range(steps):
        if step == resume_at:
            saved, adam = adam.state_dict(), optimizer.Optimizer(model, ITEMS, Workers(), 0.1, (0.9, 0.98))
            adam.load_state_dict(saved)
        rows = rows_of(model["own"], torch.randint(ITEMS, (10,), generator=generator))
        ((rows - 1).square().sum() + (model["gate"] - 1).square().sum()).backward()
        adam.step(step, 0.002)
    return model["own"].detach(), adam


def test_rows_that_move_seldom_move_as_far_and_resume_exactly(monkeypatch):
    every_step, adam = fitted(800)
    assert adam.period == 1 and 0.1 < every_step.mean() < 0.5
    monkeypatch.setattr(optimizer, "ROWS_A_STEP", 100)
    seldom, adam = fitted(800)
    assert adam.period == 4 and adam.whole(9) == 12
    assert float(seldom.mean()) == pytest.approx(float(every_step.mean()), rel=0.15)
    assert torch.equal(fitted(800, resume_at=400)[0], seldom)

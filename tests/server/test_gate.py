import re

import numpy as np
import pytest

from bundles import ROOT, world_bundle
from tacitrec_server.privacy import gate
from tacitrec_shared.format.tables import Table


def test_all_that_a_trained_bundle_says_is_declared():
    said = set(gate.statements(world_bundle()._contents))
    assert (
        {"table vectors", "field accounts", "field catalog", "card contributors"}
        <= said
        <= set(gate.DECLARED)
    )


@pytest.mark.parametrize(
    ("part", "name"),
    [
        ({"tables": {"raters": Table.exact(np.ones(3))}}, "table raters"),
        ({"card": {"oldest": 1}}, "card oldest"),
    ],
)
def test_what_is_not_declared_does_not_pass(part, name):
    with pytest.raises(LookupError, match=name):
        gate.admit(world_bundle()._contents, **part)


def test_only_the_gate_makes_contents_or_changes_what_they_say_of_people():
    making = re.compile(r"\bContents\(|\breplace\(\s*\w+,[^)]*\b(tables|accounts|panel|card|learned|onnx)=")
    # The conformance cases are made-up or damaged bundles, which are never trained or published.
    sources = [path for path in (ROOT / "server").rglob("*.py") if path.parent.name != "conformance"]
    makers = [path.name for path in sources if making.search(path.read_text("utf-8"))]
    assert makers == ["gate.py"]

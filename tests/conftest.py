import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which the repository does not hold."""
    folder = os.environ.get("TACITREC_DATA")
    if not folder:
        pytest.skip("TACITREC_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(autouse=True, scope="module")
def _seeded_noise_for_modules():
    """Fixtures that a module shares are trained under seeded noise too."""
    yield from _seeded_noise()


@pytest.fixture(autouse=True)
def _seeded_noise_for_tests():
    yield from _seeded_noise()


def _seeded_noise():
    """The product's noise cannot be seeded. A test's must be, or it would pass or fail by chance."""
    with pytest.MonkeyPatch.context() as patch:
        if find_spec("scipy"):  # The SDK's tests also run without the server's libraries.
            patch.setattr("tacitrec_server.privacy.noise._entropy", np.random.default_rng(0).bytes)
        yield

"""The onnxruntime backend, with its telemetry off."""

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.errors import BundleError
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.scorer import network_shapes
from tacitrec_shared.scorers.network import Inputs

SWITCH = "ORT_DISABLE_TELEMETRY"


def _import_quietly() -> Any:
    """Since version 1.29 the import itself starts telemetry, and only this variable stops it."""
    if "onnxruntime" in sys.modules and os.environ.get(SWITCH) != "1":
        raise ValueError(f"onnxruntime was imported without {SWITCH}=1, so its telemetry is on: use numpy")
    os.environ[SWITCH] = "1"
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise ValueError(
            'this backend needs the onnx extra. In the checkout, run: pip install ".[onnx]"'
        ) from None
    onnxruntime.disable_telemetry_events()  # for Windows builds
    return onnxruntime


def _guarded(step: Callable[[], Any]) -> Any:
    try:
        return step()
    except Exception as error:  # onnxruntime's errors have no common base
        raise BundleError(f"onnxruntime cannot run the bundle's model.onnx: {error}") from error


class OnnxBackend:
    """Answers as `Network.relevance` and `Network.predict` do."""

    def __init__(self, contents: Contents) -> None:
        runtime = _import_quietly()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # so it starts no thread
        options.log_severity_level = 4
        self._session = _guarded(
            lambda: runtime.InferenceSession(contents.onnx, options, providers=["CPUExecutionProvider"])
        )
        self._learned = contents.learned
        self._tables = {name: contents.tables[name].values() for name in network_shapes(contents.tables, 0)}

    def _run(self, output: str, inputs: Inputs, wanted: Ints, relevance: Floats) -> Floats:
        feed = {
            "rows": inputs.rows.astype(np.int64),
            "levels": inputs.levels,
            "weights": inputs.weights,
            "aversion": inputs.aversion,
            "wanted": wanted.astype(np.int64),
            "wanted_relevance": relevance,
            **self._tables,
        }
        result: Floats = _guarded(lambda: self._session.run([output], feed)[0])
        return result

    def relevance(self, inputs: Inputs) -> Floats:
        return self._run("relevance", inputs, np.zeros(1, np.int64), np.zeros(1, np.float32))[: self._learned]

    def predict(self, inputs: Inputs, wanted: Ints, relevance: Floats) -> Floats:
        return self._run("prediction", inputs, wanted, relevance)

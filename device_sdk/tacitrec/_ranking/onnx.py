"""The onnxruntime backend, with its telemetry off."""

import os
import sys
from collections.abc import Callable
from typing import Any

from tacitrec_shared.errors import BundleError
from tacitrec_shared.scorers.interface import Session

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


def open_session(model: bytes) -> Session:
    """Raises ValueError if onnxruntime is missing or reports, and BundleError if it refuses the model."""
    runtime = _import_quietly()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # so it starts no thread
    options.log_severity_level = 4
    session = _guarded(lambda: runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"]))
    return lambda output, feed: _guarded(lambda: session.run([output], feed)[0])

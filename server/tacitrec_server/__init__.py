"""The operator's side: read data, train privately, evaluate, publish and serve."""

from tacitrec_server.api import Model, evaluate, publish, train

__all__ = ["Model", "evaluate", "publish", "train"]

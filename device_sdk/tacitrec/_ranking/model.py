"""A bundle made ready to rank with. Whatever is the same for every user is worked out once, when needed."""

from collections.abc import Iterable
from functools import cached_property

from tacitrec._bundle import Bundle
from tacitrec._ranking.filters import Filters
from tacitrec._ranking.onnx import open_session
from tacitrec._ranking.promotions import Promotions
from tacitrec._ranking.questions import priorities
from tacitrec_shared.arrays import Floats
from tacitrec_shared.scorers.interface import SCORERS
from tacitrec_shared.scorers.mixture import Mixture


def check_backend(backend: str) -> None:
    if backend not in ("auto", "numpy", "onnxruntime"):
        raise ValueError(f"backend must be one of auto, numpy, onnxruntime, not {backend!r}")


class Model:
    def __init__(self, bundle: Bundle, backend: str, locale: str | None = None) -> None:
        check_backend(backend)
        self.title = bundle._titles(locale)
        self.bundle = bundle
        self.contents = contents = bundle._contents
        self.filters = Filters(bundle)
        self.promotions = Promotions(bundle, self.filters)
        session = open_session(contents.onnx) if backend == "onnxruntime" and contents.onnx else None
        self.scorer = SCORERS[contents.scorer](contents, session)

    def rows(self, item_ids: Iterable[str]) -> list[int]:
        """Each id's catalog row, or -1."""
        return [self.bundle._row_of.get(item_id, -1) for item_id in item_ids]

    @cached_property
    def accounts(self) -> Mixture:
        return Mixture(self.contents.accounts, self.contents.popularity)

    @cached_property
    def panel(self) -> Mixture:
        return Mixture(self.contents.panel, self.contents.popularity)

    @cached_property
    def question_priorities(self) -> Floats:
        return priorities(self.scorer)

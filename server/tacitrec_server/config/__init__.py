"""The settings of a training run, and the TOML file that holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from tacitrec_server.config.toml_file import explained, read_toml
from tacitrec_server.errors import InputError
from tacitrec_server.privacy.guarantee import DELTA, Guarantee
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.contents import MAX_GROUPS
from tacitrec_shared.format.feedback import Feedback
from tacitrec_shared.format.settings import Reranking, Settings

_Whole = Annotated[int, Field(strict=True, lt=2**63)]
_Number = Annotated[float, Field(strict=True)]


@dataclass(frozen=True, kw_only=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Config:
    """The settings of training. Raises ValueError for one that is out of range.

    Args:
        epsilon: The ε of differential privacy for each person's whole history. Smaller is more private.
            "off" adds no noise and protects nobody, which suits public data.
        delta: The guarantee's δ.
        seed: It varies who is held out and the clustering, but never the noise.
        min_support: The raters that an item needs before it is learned.
        ring_defence: With privacy off, whether accounts that act together share one vote.
        accounts: The number of representative accounts, or None to choose it from the data.
        account_size: The fewest contributors for each account.
        panel_size: The fewest contributors for each of the panel's groups.
        half_life_days: In lasting taste, an event counts half as much for each such span. None is 90.
        repeat_after_days: When a liked item may come back, or None for never.
        hiding_actions: The actions that take an item off later pages, or None for all that have a weight.
        reranking: How the default page trades relevance for other goods.
        actions: Weights to add to the default ones. A negative one is a dislike.
    """

    epsilon: _Number | Literal["off"] = 4.0
    delta: _Number = DELTA
    seed: Annotated[_Whole, Field(ge=0)] = 0
    min_support: Annotated[_Whole, Field(ge=1)] = 5
    ring_defence: Annotated[bool, Field(strict=True)] = True
    accounts: Annotated[_Whole, Field(ge=1, le=MAX_GROUPS)] | None = None
    account_size: Annotated[_Whole, Field(ge=20)] = 20
    panel_size: Annotated[_Whole, Field(ge=10)] = 10
    half_life_days: _Number | None = None
    repeat_after_days: _Number | None = None
    hiding_actions: Sequence[str] | None = None
    reranking: Reranking = field(default_factory=Reranking)
    actions: Mapping[str, Annotated[_Number, Field(ge=-100, le=100)]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _ = self.guarantee, self.settings()  # Each checks its own ranges.

    @property
    def guarantee(self) -> Guarantee | None:
        """What the bundle must keep, or None if privacy is off."""
        return None if self.epsilon == "off" else Guarantee(self.epsilon, self.delta)

    def check_caps(self, catalog: Catalog | None) -> None:
        """Raises InputError if a cap names a column that the `catalog` lacks."""
        columns = ["tags", *(catalog.columns if catalog else ())]
        if unknown := sorted(set(self.reranking.caps) - set(columns)):
            raise InputError(
                f"the config caps {unknown[0]!r}, and the items have no such column: "
                f"they have {', '.join(columns)}"
            )

    def check_hiding(self, feedback: Feedback) -> None:
        """Raises InputError if `hiding_actions` names one that has no weight in `feedback`."""
        for name in self.hiding_actions or ():
            if not feedback.of_action(name)[1]:
                raise InputError(
                    f"hiding_actions has {name!r}, which has no weight. Give it one in [actions]"
                )

    def settings(self, learned_half_life_days: float = Settings.half_life_days) -> Settings:
        """What travels in the bundle. `learned_half_life_days` stands unless the config has its own."""
        half_life = learned_half_life_days if self.half_life_days is None else self.half_life_days
        return Settings(self.reranking, self.repeat_after_days, half_life, self.hiding_actions)


def read_config(path: Path) -> Config:
    """The settings in the TOML file at `path`. Raises InputError, which names the key."""
    values: dict[str, Any] = read_toml(path)
    if "site" in values:
        raise InputError(
            f"{path} is a config for `tacitrec release`. Give a file with only its [training] keys"
        )
    try:
        return TypeAdapter(Config).validate_python(values)
    except ValidationError as error:
        raise InputError(f"{path}: {explained(error, {'': Config, 'reranking': Reranking})}") from None

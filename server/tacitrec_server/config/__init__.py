"""The settings of a training run, and the TOML file that holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tacitrec_server.config.toml_file import read_toml
from tacitrec_server.errors import InputError
from tacitrec_server.privacy.guarantee import DELTA, Guarantee
from tacitrec_shared.format.settings import Reranking, Settings

if TYPE_CHECKING:
    from tacitrec_shared.format.catalog import Catalog
    from tacitrec_shared.format.feedback import Feedback

_WHOLE_NUMBERS = {"seed": 0, "min_support": 1, "accounts": 1, "account_size": 20, "panel_size": 10}


@dataclass(frozen=True)
class Config:
    """`accounts` and `half_life_days` come from the data when None. `actions` adds to the defaults.

    `epsilon` asks for differential privacy, with `delta`. Raises ValueError for a setting out of range.
    """

    seed: int = 0
    min_support: int = 5
    privacy: float = 0.5
    accounts: int | None = None
    account_size: int = 20
    panel_size: int = 10
    half_life_days: float | None = None
    repeat_after_days: float | None = None
    reranking: Reranking = field(default_factory=Reranking)
    actions: Mapping[str, float] = field(default_factory=dict)
    ring_defence: bool = True
    epsilon: float | None = None
    delta: float | None = None
    hiding_actions: Sequence[str] | None = None

    def __post_init__(self) -> None:
        for name, least in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if (value is not None or name != "accounts") and not (
                type(value) is int and least <= value < 2**63
            ):
                raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
        if not (isinstance(self.privacy, int | float) and 0 <= self.privacy <= 1):
            raise ValueError(f"privacy must be a number from 0 to 1, not {self.privacy!r}")
        if not isinstance(self.ring_defence, bool):
            raise ValueError(f"ring_defence must be true or false, not {self.ring_defence!r}")
        weights = self.actions.values() if isinstance(self.actions, Mapping) else [None]
        if not all(isinstance(weight, int | float) and abs(weight) <= 100 for weight in weights):
            raise ValueError("actions must give each action a weight from -100 to 100, such as share = 2")
        if self.guarantee is None and self.delta is not None:
            raise ValueError("delta means nothing without epsilon")
        self.settings(Settings.half_life_days)

    @property
    def guarantee(self) -> Guarantee | None:
        """What the bundle must keep, or None for training without differential privacy."""
        delta = DELTA if self.delta is None else self.delta
        return None if self.epsilon is None else Guarantee(self.epsilon, delta)

    def check_caps(self, catalog: "Catalog | None") -> None:
        """Raises InputError if a cap names a column that the catalog lacks."""
        columns = ["tags", *(catalog.columns if catalog else ())]
        if unknown := sorted(set(self.reranking.caps) - set(columns)):
            raise InputError(
                f"the config caps {unknown[0]!r}, and the items have no such column: "
                f"they have {', '.join(columns)}"
            )

    def check_hiding(self, feedback: "Feedback") -> None:
        """Raises InputError if `hiding_actions` names one that has no weight, and so could hide nothing."""
        for name in self.hiding_actions or ():
            if not feedback.of_action(name)[1]:
                raise InputError(
                    f"hiding_actions has {name!r}, which has no weight. Give it one in [actions]"
                )

    def settings(self, learned_half_life_days: float) -> Settings:
        """What travels in the bundle."""
        half_life = learned_half_life_days if self.half_life_days is None else self.half_life_days
        return Settings(self.reranking, self.repeat_after_days, half_life, self.hiding_actions)


def read_config(path: Path) -> Config:
    values = read_toml(path)
    if "site" in values:
        raise InputError(
            f"{path} is a config for `tacitrec release`. Give a file with only its [training] keys"
        )
    try:
        reranking = Reranking(**_known(values.pop("reranking", {}), Reranking))
        return Config(**_known(values, Config), reranking=reranking)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _known(values: Any, record: Any) -> dict[str, Any]:
    names = [each.name for each in fields(record)]
    if not isinstance(values, dict):
        raise ValueError(f"expected a table of {', '.join(names)}, not {values!r}")
    if unknown := sorted(set(values) - set(names)):
        raise ValueError(f"there is no setting {unknown[0]!r}; the settings here are {', '.join(names)}")
    return values

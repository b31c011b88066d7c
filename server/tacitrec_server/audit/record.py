"""Writing an audit's figures into the model card of the bundle that they describe."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tacitrec_server.audit.audit import Audit
from tacitrec_server.config import Config
from tacitrec_server.data.events import Events
from tacitrec_server.errors import InputError
from tacitrec_server.privacy import gate
from tacitrec_server.release.card import trained_on
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.contents import Contents, parse_contents, read_contents


def for_card(found: Audit) -> dict[str, Any]:
    """Plain values, to three places."""
    figures: dict[str, Any] = json.loads(json.dumps(asdict(found)), parse_float=lambda x: round(float(x), 3))
    return figures


def described_bundle(path: Path, events: Events, config: Config) -> Contents:
    """Refuses a bundle whose card shows that an audit of these events and settings is not about it."""
    _, contents = read_contents(path)
    card = contents.card
    if config.guarantee or "epsilon" in card:
        raise InputError("--record cannot go with --epsilon: its budget does not cover an audit's figures")
    if not contents.onnx:
        raise InputError(f"{path} holds no model from `tacitrec train`, so an audit does not describe it")
    for name in ("privacy", "min_support"):
        if card.get(name) != getattr(config, name):
            raise InputError(
                f"{path} was trained with --{name.replace('_', '-')} {card.get(name)}, and this audit has "
                f"{getattr(config, name)}. Give it the bundle's settings"
            )
    if contents.feedback != events.feedback or not trained_on(card, events):
        raise InputError(
            f"{path} was not trained on these events as they are read here. Give the audit the same file and "
            "flags as `tacitrec train`"
        )
    return contents


def record(found: Audit, path: Path, events: Events, config: Config) -> str:
    """Returns the bundle's new id: the card is part of what the id stands for."""
    contents = described_bundle(path, events, config)
    packed = gate.admit(contents, card={"audit": for_card(found)}).to_bytes()
    bundle_id, _ = parse_contents(packed, "the audited bundle")
    write_durably(path.resolve(), packed, path.stat().st_mode & 0o777)
    return bundle_id

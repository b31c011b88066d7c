"""An audit's figures as plain values."""

import json
from dataclasses import asdict
from typing import Any

from tacitrec_server.audit.audit import Audit


def for_card(found: Audit) -> dict[str, Any]:
    """Plain values, to three places."""
    figures: dict[str, Any] = json.loads(json.dumps(asdict(found)), parse_float=lambda x: round(float(x), 3))
    return figures

"""An audit's figures as text and as JSON."""

import json
from dataclasses import asdict

from tacitrec_server.audit.audit import Audit
from tacitrec_server.console.text import table
from tacitrec_server.evaluation.estimates import Estimate


def as_json(found: Audit, **more: str) -> str:
    """Every figure to three places, with `more` as further keys."""
    rounded = json.loads(json.dumps(asdict(found)), parse_float=lambda text: round(float(text), 3))
    return json.dumps(more | rounded, indent=2)


def as_text(found: Audit) -> str:
    """A table of the attacks that tell who took part, and one of those that name a person's items."""
    detections = {
        "Who contributed, by every output": found.informed,
        "  the most active tenth": found.informed_most_active,
        "Who contributed, by scores alone": found.membership,
        "  the most active tenth ": found.most_active,
        "Who joined, by averaged scores": found.joining_by_scores,
        "Who joined, by averaged popularity": found.joining_by_counts,
    }
    told = [
        (name, _figure(d.auc, ".2f"), _figure(d.hits), f"{d.inside:,} / {d.outside:,}")
        if d
        else (name, "too few people")
        for name, d in detections.items()
    ]
    named = [
        ("A newcomer, by the largest changes", _figure(found.likes_named)),
        ("  an outsider, for comparison", _figure(found.likes_named_by_chance)),
    ]
    for name, leak in (("A lone rater", found.lone_rater), ("With fake accounts", found.lifted_rater)):
        named.append((f"{name} ({leak.learned} of {leak.victims} planted items learned)", _figure(leak.page)))
        named.append(("  with popularity removed", _figure(leak.contrast)))
    how = (
        f"The shadow bundles have these settings and {found.shadow_contributors:,} of the contributors.\n"
        f"Trainings averaged before the newcomers joined, and again after: {found.releases_averaged}.\n"
        "An AUC of 0.5 is a coin toss. Brackets hold 95% intervals. A better attack may achieve more."
    )
    first = table(("attack", "AUC", "caught at 1% false alarms", "people in / out"), told)
    return "\n\n".join([first, table(("whose items", "share of ten guesses that are theirs"), named), how])


def _figure(found: Estimate | None, form: str = "z.1%") -> str:
    return f"{found.value:{form}} ({found.low:{form}} to {found.high:{form}})" if found else "-"

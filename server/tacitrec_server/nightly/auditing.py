"""The audit costs three trainings on half of the users, so one that passed is kept for a while."""

from typing import Any

from tacitrec_server.audit.audit import audit
from tacitrec_server.audit.record import for_card
from tacitrec_server.console.text import Progress
from tacitrec_server.errors import InputError
from tacitrec_server.nightly.inputs import Inputs
from tacitrec_server.nightly.plan import Checks
from tacitrec_server.nightly.work import Work
from tacitrec_server.release.collapse import Check

DAY = 86_400


def audit_check(inputs: Inputs, checks: Checks, work: Work, now: float, progress: Progress) -> Check:
    """Run the audit if it is due, and keep its figures in the state."""
    if checks.audit_auc == 1:
        return Check("audit", None, "audit_auc is 1")
    if inputs.config.guarantee:
        return Check("audit", None, "ε bounds every attack, and its budget does not cover an audit")
    if not inputs.data.events:
        return Check("audit", None, "there are no contributors")
    if not _holds(work.state.audit, inputs, checks, now):
        try:
            figures = for_card(audit(inputs.data, inputs.config, progress))
        except InputError as error:
            return Check("audit", None, str(error))
        about = {"inputs": inputs.digest, "settings": inputs.settings, "time": now}
        work.state.audit = about | {"users": len(inputs.data.events.user_ids), "figures": figures}
        work.save()
    return _judged(work.state.audit, checks, now)


def _holds(last: dict[str, Any], inputs: Inputs, checks: Checks, now: float) -> bool:
    if not last or last["inputs"] == inputs.digest:
        return bool(last)
    alike = last["settings"] == inputs.settings and 0.5 < len(inputs.data.events.user_ids) / last["users"] < 2
    return alike and now - last["time"] < checks.audit_days * DAY and bool(_judged(last, checks, now).passed)


def _judged(last: dict[str, Any], checks: Checks, now: float) -> Check:
    """It fails only if an attack is past the limit beyond chance."""
    found = [last["figures"][name]["auc"] for name in ("informed", "membership") if last["figures"][name]]
    if not found:
        return Check("audit", None, "too few people to measure")
    auc, days = max(found, key=lambda each: each["low"]), int((now - last["time"]) / DAY)
    figure = f"{auc['value']:.2f} ({auc['low']:.2f} to {auc['high']:.2f})"
    when = f", {days} days ago" if days > 1 else ""
    told = f"telling who contributed has an AUC of {figure}{when}, and the limit is {checks.audit_auc:g}"
    return Check("audit", auc["low"] <= checks.audit_auc, told)

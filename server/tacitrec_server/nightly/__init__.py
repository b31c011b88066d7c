"""One scheduled release: read, train, check against the live bundle, and publish."""

from tacitrec_server.nightly.plan import Checks, Plan, read_plan
from tacitrec_server.nightly.report import Report, Status
from tacitrec_server.nightly.run import run_release

__all__ = ["Checks", "Plan", "Report", "Status", "read_plan", "run_release"]

"""One scheduled release: read, learn what is worth its price, check, and publish."""

from tacitrec_server.nightly.plan import Checks, Plan, read_plan
from tacitrec_server.nightly.refresh import refresh_trends
from tacitrec_server.nightly.report import Report, Status
from tacitrec_server.nightly.run import run_release

__all__ = ["Checks", "Plan", "Report", "Status", "read_plan", "refresh_trends", "run_release"]

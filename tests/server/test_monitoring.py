"""`/healthz`, `/metrics` and the record of runs."""

import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from flask import Flask
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families

from collectors import contribute, post
from sites import make_site
from tacitrec_server.data.inbox_file import create_inbox
from tacitrec_server.errors import InputError
from tacitrec_server.release.listing import expiry
from tacitrec_server.release.runs import KEPT_RUNS, Budget, Run, read_runs, record_run
from tacitrec_server.web.monitoring import Monitor, operator_server

THEN = datetime(2026, 3, 1, tzinfo=UTC)


def scraped(port):
    """The status and text of /healthz, and each metric by its name and its labels' values."""
    (status, _, health), text = post(port, "/healthz", None, "GET"), post(port, "/metrics", None, "GET")[2]
    assert not re.search(rb"127\.0\.0\.1|[0-9a-f]{32}|pytest", health + text)
    samples = (each for family in text_string_to_metric_families(text.decode()) for each in family.samples)
    return (
        status,
        health.decode(),
        {" ".join([each.name, *each.labels.values()]): each.value for each in samples},
    )


def watched(monitor):
    with operator_server(Flask(__name__), monitor, CollectorRegistry(), None, 0) as server:
        return scraped(server.port)


def test_the_record_keeps_the_latest_runs_and_the_last_good_one_and_outlives_damage(tmp_path):
    assert read_runs(tmp_path / "none") == []
    good = Run(THEN, "published", "Fine.", release=3, budget=Budget(8, 4, 0.69, more_at=THEN))
    failed = [Run(THEN + timedelta(days), "failed", "No items.", "Mend it.") for days in range(1, 20)]
    for run in (good, *failed):
        record_run(tmp_path, run)
    assert read_runs(tmp_path) == [*failed[::-1][:KEPT_RUNS], good]
    (tmp_path / "runs.json").write_text("[{")
    with pytest.raises(InputError, match="damaged"):
        read_runs(tmp_path)
    record_run(tmp_path, good)
    assert read_runs(tmp_path) == [good]


def test_a_sites_server_reports_the_signatures_the_last_good_run_and_the_inbox(tmp_path):
    site = make_site(tmp_path, "one")
    create_inbox(tmp_path / "inbox")
    record_run(tmp_path, Run(THEN, "unchanged", "Nothing was due.", budget=Budget(8, 4, 0.69)))
    record_run(tmp_path, Run(THEN + timedelta(1), "refused", "A check failed."))
    status, health, metrics = watched(Monitor(site.folder, tmp_path / "inbox", tmp_path))
    assert (status, health, metrics["tacitrec_healthy"], metrics["tacitrec_epsilon"]) == (200, "ok\n", 1, 4)
    expires = metrics["tacitrec_signature_expiry_timestamp_seconds timestamp"]
    assert expires == expiry(site.folder)["timestamp"].timestamp()
    assert metrics["tacitrec_last_good_run_timestamp_seconds"] == THEN.timestamp()
    assert metrics["tacitrec_last_run_good"] == 0
    assert metrics["tacitrec_inbox_bytes"] == (tmp_path / "inbox/inbox.sqlite").stat().st_size


def test_what_stops_devices_is_unhealthy(tmp_path):
    site = make_site(tmp_path, "one", now=datetime.now(UTC) - timedelta(days=400))
    create_inbox(tmp_path / "inbox")
    for cause, monitor in {
        "have expired": Monitor(site.folder),
        "site cannot be read": Monitor(tmp_path / "none"),
        "is full": Monitor(inbox=tmp_path / "inbox", inbox_limit=1),
        "inbox cannot be read": Monitor(inbox=tmp_path / "none", inbox_limit=1),
    }.items():
        status, health, metrics = watched(monitor)
        assert (status, metrics["tacitrec_healthy"]) == (503, 0) and cause in health


def test_the_collector_has_them_on_another_port_than_the_devices(tmp_path):
    command = [
        sys.executable,
        "-m",
        "tacitrec_server",
        "collect",
        "--inbox",
        tmp_path / "inbox",
        "--port",
        "0",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            public, operator = (int(process.stdout.readline().rpartition(":")[2]) for _ in range(2))
            assert [contribute(public, 1, "ab"), contribute(public, 1, "c")] == [204, 412]
            assert {post(public, path, None, "GET")[0] for path in ("/healthz", "/metrics")} == {404}
            status, _, metrics = scraped(operator)
        finally:
            process.kill()
    assert (status, metrics["tacitrec_inbox_contributors"], metrics["tacitrec_inbox_events"]) == (200, 1, 2)
    assert metrics["tacitrec_requests_total /v1/contribution 412"] == 1

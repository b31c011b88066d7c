"""How the app uses `tacitrec.sharing`. No other module of the app can send anything."""

from contextlib import suppress
from urllib.parse import urlsplit

from tacitrec import Recommender, StoreError, TacitrecError, TransferError
from tacitrec.sharing import Request, Sharing
from tacitrec_demo.request_log import RequestLog


class Outbox:
    """With no `collector`, nothing is sent."""

    def __init__(self, rec: Recommender, collector: str | None, log: RequestLog) -> None:
        self.collector, self._log = collector and collector.rstrip("/"), log
        self.sharing = Sharing(rec, timeout=15, on_request=self._note)
        self.failure: Exception | None = None

    def waiting(self) -> list[Request]:
        """What `send` would send now. Raises StoreError."""
        return self.sharing.preview(self.collector)

    def withdrawing(self) -> bool:
        """Whether a withdrawal has yet to reach the collector."""
        with suppress(StoreError):
            return self.sharing.status().withdrawals > 0
        return False

    def send(self) -> None:
        """Run it on a worker thread. With no consent and nothing to withdraw, it uses no network."""
        made = len(self._log.requests)
        try:
            if self.collector:
                self.sharing.send(self.collector)
            self.failure = None
        except (TacitrecError, ValueError) as error:  # the next call goes on from there
            if isinstance(error, TransferError) and len(self._log.requests) > made:
                self._log.mark_failed()
            self.failure = error

    def _note(self, request: Request) -> None:
        self._log.add(f"{self.collector}{request.path}", len(request.body), sent=True)


def collector_problem(url: str) -> str | None:
    """Why a history should not be sent there, if it should not."""
    parts = urlsplit(url)
    local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
    if local or (parts.scheme == "https" and parts.hostname):
        return None
    return f"a collector needs an https URL, or an http one on this machine, not {url!r}"

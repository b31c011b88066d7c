"""The user's two consents, and the sending of what they allow."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from http import HTTPStatus

from tacitrec._experiments.participant import Participant
from tacitrec._recommender import Recommender
from tacitrec._store.consent import Consent, Contribution, Trial
from tacitrec._store.database import Unavailable
from tacitrec._store.store import Store
from tacitrec.sharing._contribution import Step, from_the_start, lines_of, overtaking, steps, withdrawal
from tacitrec.sharing._post import Request, checked_url, encode, post, refusal
from tacitrec_shared.errors import StoreError, TransferError
from tacitrec_shared.format.sharing import BIT, contributor_id
from tacitrec_shared.locking import locked

_PATIENCE = 600.0  # seconds to wait for another thread's or process's `send`
_RECOVERIES = 3  # in one `send`, so that it ends whatever a server answers


@dataclass(frozen=True)
class SharingStatus:
    """The user's consents, and what has been sent.

    `contributor_id` is the user's id at the collector, and `events_shared` is how many events the collector
    held at its last acknowledgement. `withdrawals` counts those that wait for a `send`. `bytes_sent` is the
    size of all the bodies that this profile has ever tried to send.
    """

    history: bool
    experiments: bool
    max_epsilon: float
    contributor_id: str | None
    events_shared: int
    withdrawals: int
    bytes_sent: int


class Sharing:
    """Sends the operator what the user has allowed, which at first is nothing.

    Every method raises ValueError once the `Recommender` is closed. Raises StoreError.

    Args:
        recommender: The `Recommender` whose profile is shared.
        timeout: A request fails when it stalls for this many seconds.
        on_request: A function called with each `Request` before it is sent.
        allow_http: Whether to permit a URL without TLS on another machine.
    """

    def __init__(
        self,
        recommender: Recommender,
        *,
        timeout: float = 30.0,
        on_request: Callable[[Request], object] | None = None,
        allow_http: bool = False,
    ) -> None:
        if not isinstance(recommender, Recommender):
            raise ValueError(f"Sharing takes a Recommender, not {type(recommender).__name__}")
        if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self._recommender = recommender
        self._timeout, self._on_request, self._allow_http = timeout, on_request, allow_http

    def allow(
        self,
        history: bool | None = None,
        experiments: bool | None = None,
        *,
        max_epsilon: float | None = None,
    ) -> None:
        """Store the user's choices. An omitted choice is unchanged. This sends nothing.

        Args:
            history: True lets the events that are recorded from now on be sent. False has them deleted at the
                next `send`. What a model has already learned stays until it is replaced.
            experiments: Whether the device joins experiments, and answers each with one randomized bit.
            max_epsilon: The device joins no experiment with a larger ε. It starts at 4.
        """
        for name, value in (("history", history), ("experiments", experiments)):
            if not isinstance(value, bool | None):
                raise ValueError(f"{name} takes True or False, not {value!r}")
        if max_epsilon is not None and not (type(max_epsilon) in (int, float) and 0 < max_epsilon < math.inf):
            raise ValueError(f"max_epsilon must be a positive number, not {max_epsilon!r}")

        def change(consent: Consent) -> Consent:
            if history is False:
                consent = consent.withdrawn()
            elif history and not consent.contribution:
                consent = replace(consent, contribution=Contribution())
            return replace(
                consent,
                experiments=consent.experiments if experiments is None else experiments,
                max_epsilon=max_epsilon or consent.max_epsilon,
            )

        self._change(change)
        with self._participant() as participant:
            participant.join(self._recommender._bundle_if_any)

    def status(self) -> SharingStatus:
        """The user's consents, and what has been sent."""
        consent = self._consent()
        contribution = consent.contribution
        return SharingStatus(
            history=contribution is not None,
            experiments=consent.experiments,
            max_epsilon=consent.max_epsilon,
            contributor_id=contributor_id(contribution.secret) if contribution else None,
            events_shared=(contribution.held or contribution.stale) if contribution else 0,
            withdrawals=len(consent.withdrawals),
            bytes_sent=consent.bytes_sent,
        )

    def preview(self, url: str | None = None) -> list[Request]:
        """The requests that `send` would make now, byte for byte.

        Args:
            url: The collector's URL. By default it is the last one used.
        """
        url = None if url is None else checked_url(url, self._allow_http)
        return [
            *map(_bit, self._bits()),
            *map(withdrawal, self._consent().withdrawals),
            *(step.request for step in self._steps(url)),
        ]

    def send(self, url: str) -> list[Request]:
        """Send what is allowed and due, and any withdrawal, and return the requests.

        With nothing to send it uses no network. It raises TransferError unless the collector acknowledges
        everything, and the next call goes on from there.

        Args:
            url: The collector's URL.
        """
        url = checked_url(url, self._allow_http)
        sent: list[Request] = []
        consent = self._consent()
        if consent.contribution or consent.withdrawals or consent.experiments:
            with self._alone():
                try:  # bits go first, so that nothing in the history can hold one up
                    self._send_bits(url, sent)
                except TransferError:
                    self._send_history(url, sent)
                    raise
                self._send_history(url, sent)
        return sent

    def _bits(self) -> list[Trial]:
        with self._participant() as participant:
            participant.join(self._recommender._bundle_if_any)
            return participant.bits()

    def _send_bits(self, url: str, sent: list[Request]) -> None:
        while due := self._bits():
            status = self._post(url, _bit(due[0]), sent)
            if status not in (HTTPStatus.NO_CONTENT, HTTPStatus.GONE):  # after the close no retry can help
                raise refusal(url, status)
            with self._participant() as participant:
                participant.acknowledge(due[0])

    def _send_history(self, url: str, sent: list[Request]) -> None:
        """The plan is made anew if the user forgets, pauses or withdraws while a request is under way."""
        recoveries = 0
        while True:
            for secret in self._consent().withdrawals:
                self._withdraw(url, secret, sent)
            with self._store() as store:
                paused, planned, events = store.paused, self._steps(url), store.events
            for step in planned:
                with self._store() as store:
                    store.refresh()
                    if store.events is not events or store.paused != paused or not self._advance(step.before):
                        break
                status = self._post(url, step.request, sent)
                if status == HTTPStatus.NO_CONTENT:
                    self._advance(step.after)
                    continue
                if recoveries == _RECOVERIES or not self._recover(status, step.before):
                    raise refusal(url, status)
                recoveries += 1
                break
            else:
                return

    def _withdraw(self, url: str, secret: str, sent: list[Request]) -> None:
        if (status := self._post(url, withdrawal(secret), sent)) != HTTPStatus.NO_CONTENT:
            raise refusal(url, status)
        self._change(
            lambda consent: replace(
                consent, withdrawals=tuple(other for other in consent.withdrawals if other != secret)
            )
        )

    def _recover(self, status: int, state: Contribution) -> bool:
        """From a backup having been restored, at either end. False if the status means something else."""
        if status == HTTPStatus.CONFLICT:  # the inbox may have missed a change
            self._advance(from_the_start(state))
        elif status == HTTPStatus.PRECONDITION_FAILED:  # the id stays, so that any copy can withdraw it
            self._advance(overtaking(state))
        elif status == HTTPStatus.GONE:  # the user withdrew, and this copy of the device never heard of it
            self._change(lambda old: replace(old, contribution=None) if _is_current(old, state) else old)
        else:
            return False
        return True

    def _steps(self, url: str | None) -> Iterator[Step]:
        with self._store() as store:
            if (state := store.consent().contribution) is None:
                return iter(())
            events, paused = store.recorded_under(state.label), store.paused
        return steps(state, lines_of(events), url or state.url, paused)

    def _advance(self, state: Contribution) -> bool:
        """Store how far the contribution has got. False if it has been withdrawn."""
        changed = self._change(
            lambda consent: replace(consent, contribution=state) if _is_current(consent, state) else consent
        )
        return _is_current(changed, state)

    def _post(self, url: str, request: Request, sent: list[Request]) -> int:
        with suppress(Unavailable):  # a full disk must not hold up a withdrawal
            self._change(lambda consent: replace(consent, bytes_sent=consent.bytes_sent + len(request.body)))
        sent.append(request)
        if self._on_request is not None:
            self._on_request(request)
        return post(url, request, self._timeout)

    @contextmanager
    def _store(self) -> Iterator[Store]:
        with self._recommender._open():
            yield self._recommender._store

    @contextmanager
    def _participant(self) -> Iterator[Participant]:
        with self._recommender._open():
            yield self._recommender._participant

    def _consent(self) -> Consent:
        with self._store() as store:
            return store.consent()

    def _change(self, change: Callable[[Consent], Consent]) -> Consent:
        with self._store() as store:
            return store.change_consent(change)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """One `send` at a time for a profile."""
        folder = self._recommender._store.folder
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(folder / "sending.lock", _PATIENCE))
            except OSError as error:
                raise StoreError(f"cannot write in {folder}: {error.strerror or error}") from error
            yield


def _bit(trial: Trial) -> Request:
    return Request(BIT, encode({"experiment": trial.name, "bit": trial.bit}))


def _is_current(consent: Consent, state: Contribution) -> bool:
    return consent.contribution is not None and consent.contribution.secret == state.secret

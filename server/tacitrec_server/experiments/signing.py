"""Starting and stopping experiments. A device passes over one that it cannot run, so slips must show here."""

import math
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from tacitrec import MODES, Bundle, Ranker
from tacitrec_server.console.text import Progress, quiet
from tacitrec_server.errors import InputError
from tacitrec_server.experiments.candidate import add_candidate
from tacitrec_server.experiments.wording import find, moment
from tacitrec_server.release.editing import editing
from tacitrec_server.release.index import ReleaseIndex
from tacitrec_server.release.keys import Passphrase
from tacitrec_server.release.repository import clock
from tacitrec_shared.format.experiments import Experiment, Side, truth_chance
from tacitrec_shared.format.sharing import DEVICE_EPSILON

MAX_DAYS = 365
_RERANKED = ("balanced", "discover")


def start(
    site: Path,
    keys: Path,
    name: str,
    a: Side,
    b: Side,
    *,
    candidate: Path | None = None,
    days: float = 14,
    answer_days: float = 7,
    epsilon: float = 2.0,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> Experiment:
    """Sign an experiment into the site.

    Args:
        site: The site's folder.
        keys: The folder of its keys.
        name: A name that the site has not used.
        a: One `Side`. A mode of "" is the live bundle's default.
        b: The other side.
        candidate: A bundle for side b to rank with.
        days: How long the experiment runs.
        answer_days: How long devices then have to send their bit.
        epsilon: The ε of each device's bit.
        passphrase: The keys' passphrase, or a function that asks for it.
        now: The current time, by default the clock's.
        progress: A function called with each step and warning, as text.

    Raises:
        ValueError: The name or the ε does not fit.
        BundleError: The candidate is no sound bundle.
        InputError: The name was used, another experiment is running, a device could not run a side, the
            candidate may not be published, or the site or the keys cannot be used. Nothing then changes.
    """
    now = clock(now)
    begin = int(now.timestamp())
    end = begin + _seconds("--days", days)
    experiment = Experiment(name, a, b, begin, end, end + _seconds("--answer-days", answer_days), epsilon)
    if b.bundle_id is not None:
        raise InputError("give a candidate as its file, not by its id")
    with editing(site, keys, passphrase, progress) as (index, signers):
        live = index.bundle(index.require_general())
        _check_turn(index, experiment)
        a, b = (replace(side, mode=side.mode or live.modes[0]) for side in (a, b))
        _check_side("a", a, live)
        if candidate is None:
            _check_side("b", b, live)
        else:
            bundle_id = add_candidate(index, candidate, begin, partial(_check_side, "b", b), progress)
            b = replace(b, bundle_id=bundle_id)
        if a == b:
            progress("The two sides are the same, so this tests the method: expect no verdict.")
        if epsilon > DEVICE_EPSILON:
            progress(
                f"Warning: at ε = {epsilon:g}, {truth_chance(epsilon):.3%} of the bits are true, so a bit "
                f"hides next to nothing. Devices take no part above ε = {DEVICE_EPSILON:g} by default."
            )
        experiment = replace(experiment, a=a, b=b)
        index.experiments.append(experiment)
        index.commit(signers, now)
        return experiment


def stop(
    site: Path,
    keys: Path,
    name: str,
    *,
    passphrase: Passphrase = None,
    now: datetime | None = None,
    progress: Progress = quiet,
) -> Experiment:
    """End an experiment now, so that devices send their bit once they update.

    Args:
        site: The site's folder.
        keys: The folder of its keys.
        name: The experiment's name. One that has ended stays as it is.
        passphrase: The keys' passphrase, or a function that asks for it.
        now: The current time, by default the clock's.
        progress: A function called with each step and warning, as text.

    Raises:
        InputError: The site has no such experiment, or the site or the keys cannot be used.
    """
    now = clock(now)
    with editing(site, keys, passphrase, progress) as (index, signers):
        experiment = find(index.experiments, name)
        stopped = experiment.ended(int(now.timestamp()))
        index.experiments[index.experiments.index(experiment)] = stopped
        if stopped != experiment or experiment.candidate(index.entries):
            index.commit(signers, now)
        return stopped


def _seconds(flag: str, days: float) -> int:
    if not 0 < days <= MAX_DAYS:
        raise InputError(f"{flag} must be more than 0 and at most {MAX_DAYS}, not {days:g}")
    return math.ceil(days * 86_400)


def _check_turn(index: ReleaseIndex, new: Experiment) -> None:
    for old in index.experiments:
        if old.name.lower() == new.name.lower():
            raise InputError(
                f"the site has had an experiment named {old.name!r}, and their bits would mix: "
                "choose another name"
            )
    for old in index.experiments:
        if old.end > new.start:
            raise InputError(
                f"{old.name!r} runs until {moment(old.end)}, and an experiment takes the whole default page. "
                f"Wait, or run `tacitrec experiment stop {old.name}`"
            )


def _check_side(letter: str, side: Side, bundle: Bundle) -> None:
    if side.mode not in bundle.modes:
        if side.mode == "adaptive":
            problem = "'adaptive' is itself a multileaved page, so it cannot be a side"
        elif side.mode in MODES:
            problem = f"the bundle {bundle.id} lacks the mode {side.mode!r}"
        else:
            problem = f"there is no mode {side.mode!r}"
        raise InputError(f"side {letter}: {problem}. Choose from {', '.join(bundle.modes)}")
    if side.reranking and side.mode not in _RERANKED:
        raise InputError(f"side {letter}: settings apply to {' and '.join(_RERANKED)}, not to {side.mode!r}")
    try:
        Ranker(bundle).recommend([], 1, mode=side.mode, reranking=side.reranking)
    except ValueError as error:
        raise InputError(f"side {letter}: {error}") from None

"""From events to a differentially private bundle: what is asked of them, in order, and at what price."""

import secrets
from typing import TYPE_CHECKING, Any

import numpy as np

from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress
from tacitrec_server.contributors import MIN_CONTRIBUTORS, QUALITY_RANGE, leave_out
from tacitrec_server.errors import InputError
from tacitrec_server.privacy import gate
from tacitrec_server.privacy.budget import Budget
from tacitrec_server.scorers.private import trends as private_trends
from tacitrec_server.scorers.private.accounts import MOST_ACCOUNTS, model_accounts
from tacitrec_server.scorers.private.export import Model, as_metacf, as_sequence
from tacitrec_server.scorers.private.inputs import stated_feedback
from tacitrec_server.scorers.private.opinions import fit_opinions
from tacitrec_server.scorers.private.people import Census, People, count_interest, noise_floor, take_census
from tacitrec_server.scorers.private.taste import fit_taste
from tacitrec_server.scorers.private.terms import with_terms
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.settings import Settings
from tacitrec_shared.format.tables import Table

if TYPE_CHECKING:
    from tacitrec_server.training import Dataset

CENSUS = 0.02  # of the budget. The rest is divided in these proportions, among the parts that apply
PARTS = {"popularity": 10, "covariance": 34, "places": 46, "opinions": 8, "trends": 60}
LEAST_PEOPLE = 150  # over μ. That is 12 times the census's noise, and with fewer hardly an item stands out
LEAST_ITEMS = 6
DATED, REPEATING = 0.5, 0.2  # the shares of the people who make a log a timed one, and one with repeats


def fit_private(data: "Dataset", config: Config, progress: Progress) -> Contents:
    """No two runs give the same bundle. Raises `InputError` for what the guarantee cannot cover."""
    guarantee, catalog = config.guarantee, data.catalog
    assert guarantee
    if catalog is None:
        raise InputError(
            "--epsilon needs --items: a list of items taken from the events would give them away"
        )
    if data.helpfulness:
        raise InputError(
            "--helpfulness comes from people's votes, which --epsilon cannot cover. Leave it out"
        )
    config.check_caps(catalog)
    config.check_hiding(data.events.feedback)
    card: dict[str, Any] = {"epsilon": float(guarantee.epsilon), "delta": guarantee.delta}
    card |= {"draw": secrets.token_hex(16), "seed": config.seed}
    card |= {"forgotten": True} if data.forget else {}
    base = gate.admit(
        catalog=catalog.select(sorted(catalog.ids)),
        feedback=(feedback := stated_feedback(data.reading, data.events)),
        learned=0,
        scorer="tags",
        tables={"popularity": Table.half(np.zeros(0)), "quality": Table.quantized(np.zeros(len(catalog)))},
        settings=config.settings(Settings.half_life_days),
        card=card | {"feedback": feedback.kind},
    )
    events = leave_out(data.events, data.forget, progress)[0]
    people, budget = People.of(events, base.catalog.row_of()), Budget(guarantee.mu)
    if dropped := len(events) - len(people.events):
        progress(
            f"Warning: leaving out {dropped:,} of {len(events):,} events, whose items are not in --items"
        )
    progress(f"Training with ε = {guarantee.epsilon:g} and δ = {guarantee.delta:g}. {guarantee.in_words()}")
    progress("Left out, since the guarantee cannot cover them: the ring defence, rater weights and the panel")
    census = take_census(people, budget, CENSUS)
    needed = max(LEAST_PEOPLE / budget.mu, MIN_CONTRIBUTORS)
    if census.people < needed:
        reason = f"it takes about {needed:,.0f} contributors, and their noised count is lower"
    elif contents := _learn(base, people, census, budget, config):
        return contents
    else:
        reason = "too few items stand out from the noise"
    progress(
        f"Too few people for ε = {guarantee.epsilon:g}: {reason}. Nothing learned is published, and the "
        "bundle ranks by the catalog's tags and words. More contributors or a larger --epsilon would help"
    )
    return base


def _shares(budget: Budget, *left_out: str) -> dict[str, float]:
    parts = {name: part for name, part in PARTS.items() if name not in left_out}
    return {name: budget.left * part / sum(parts.values()) for name, part in parts.items()}


def _learn(base: Contents, people: People, census: Census, budget: Budget, config: Config) -> Contents | None:
    """`people` is only ever handed on, with the budget. All else here is noised or the operator's own."""
    unrated = ["opinions"] * (base.feedback.kind != "stars")
    shares = _shares(budget, *unrated)
    if census.dated < max(DATED * census.people, 2 * private_trends.least_people(budget, shares["trends"])):
        shares = _shares(budget, *unrated, "trends")

    interest = count_interest(people, budget, shares["popularity"])
    stands_out = interest > noise_floor(people.items) * budget.sigma(shares["popularity"])
    if (learned := int(stands_out.sum())) < LEAST_ITEMS:
        return None
    order = np.argsort(-interest * stands_out, kind="stable")
    catalog = base.catalog.select([base.catalog.ids[row] for row in order.tolist()])
    people, liked = people.reordered(order), interest[order[:learned]]

    own = fit_taste(people.interest(), liked, census.people, budget, (shares["covariance"], shares["places"]))
    vectors, terms, by_term = with_terms(own, catalog, learned)
    opinions, trends, quality = None, None, np.zeros(len(catalog))
    if "opinions" in shares:
        opinions = fit_opinions(people, liked, census.people, budget, shares["opinions"])
        quality[:learned] = (opinions.usual - opinions.usual.mean()) / (opinions.usual.std() + 1e-6)
    model, repeating = Model(liked, vectors, by_term, opinions), census.repeating > REPEATING * census.people
    if "trends" in shares:
        trends = private_trends.fit_trends(people, liked, census.dated, budget, shares["trends"])
        tables, onnx = as_sequence(model, base.settings.half_life_days, repeating)
    else:
        tables, onnx = as_metacf(model)
    tables["popularity"] = Table.half(np.minimum(liked / census.people, 1))
    tables["quality"] = Table.quantized(np.clip(quality, -QUALITY_RANGE, QUALITY_RANGE))

    count = config.accounts or int(np.clip(len(own) // 10, 3, MOST_ACCOUNTS))
    count = max(min(count, int(census.people // config.account_size)), 1)
    chance = "of liking the item, if the user rates it" if opinions else "of a click, not calibrated"
    return gate.admit(
        base,
        catalog=catalog,
        learned=learned,
        scorer="sequence" if trends else "metacf",
        tables=tables,
        onnx=onnx,
        tags=terms,
        trends=trends,
        accounts=model_accounts(liked, vectors, census.people, catalog, count, config.seed),
        card={
            "noised_contributors": round(census.people),
            "probability": chance,
            "columns": vectors.shape[1],
            "uses_tags": bool(terms),
            "uses_times": bool(trends),
            "uses_repeats": bool(trends) and repeating,
        },
    )

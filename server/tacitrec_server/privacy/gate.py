"""The one way from contributors' events into a bundle.

Whatever a bundle holds is declared here with how it is protected, and nothing undeclared passes. A table's
declaration covers its shape and its pattern of zeros. No other module of the server makes a `Contents`.
"""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from tacitrec_shared.format.contents import Contents

PUBLIC = "the operator's own, and no function of the events"
NOISED = "a statistic with secret noise that is larger than one person's part in it"
COARSE = "a choice among a few values, or a figure of the whole log that is rounded to two digits"
GROUPED = "a noised average over at least 10 people of a secret sample, of items that at least 3 of them like"
FITTED = "fitted on a secret sample from a secret seed, and shared by all the items"
BLURRED = "as FITTED, but an item's own: no more numbers than its raters can hide, with secret noise"
DERIVED = "worked out from what is public or otherwise in the bundle"
MEASURED = "aggregates of attacks on other bundles, which were trained on random parts of the log"


def _each(kind: str, names: str, protection: str) -> dict[str, str]:
    return {f"{kind} {name}": protection for name in names.split()}


DECLARED = {
    **_each("field", "onnx scorer format promotions", PUBLIC),
    **_each("field", "accounts panel", GROUPED),
    # The order of the catalog's rows is by noised counts, and which are learned is by secret thresholds.
    # Without the operator's list of items, the catalog names every item that has an event.
    **_each("field", "catalog learned trends", NOISED),
    **_each("field", "feedback settings", COARSE),  # the scale and the half-life may be inferred
    **_each("field", "tags", DERIVED),
    **_each("table", "popularity quality aptitudes", NOISED),
    **_each("table", "constants decays", COARSE),
    **_each("table", "vectors gains biases traits facts", BLURRED),
    **_each("table", "encoder_in encoder_out encoder_gate encoder_bias encoder_scale", FITTED),
    **_each("table", "repeat_in repeat_bias repeat_out repeat_skip", FITTED),
    **_each("table", "head_in head_bias head_out head_skip", FITTED),
    **_each("card", "seed min_support privacy probability forgotten imported_lists rare_items_kept", PUBLIC),
    **_each("card", "contributors events", NOISED),
    **_each("card", "items learned_items accounts panel_groups uses_tags", DERIVED),
    **_each("card", "feedback raters_sharing_a_vote panel_stability uses_times uses_repeats", COARSE),
    **_each("card", "columns penalty rounds held_out_users held_out_ndcg", COARSE),
    **_each("card", "audit", MEASURED),
}

# All that a bundle with an "epsilon" on its card may say. Each is the operator's own, or is derived from the
# answers of one `Budget`, whatever `DECLARED` says of other bundles.
PRIVATE_CARD = "epsilon delta draw noised_contributors seed forgotten feedback probability columns"
PRIVATE_CARD += " uses_tags uses_times uses_repeats"
DECLARED |= _each("card", "epsilon delta draw from_catalog_alone", PUBLIC) | _each(
    "card", "noised_contributors", NOISED
)


def statements(contents: Contents) -> Iterator[str]:
    """The name of everything that these contents say."""
    yield from (f"field {each.name}" for each in fields(contents) if each.name not in ("tables", "card"))
    yield from (f"table {name}" for name in contents.tables)
    yield from (f"card {name}" for name in contents.card)


def admit(base: Contents | None = None, **parts: Any) -> Contents:
    """Contents made of `parts`, or `base` with them added. Raises LookupError for anything undeclared."""
    if base:
        parts |= {name: {**getattr(base, name), **parts.get(name, {})} for name in ("tables", "card")}
    contents = replace(base, **parts) if base else Contents(**parts)
    if undeclared := sorted(set(statements(contents)) - set(DECLARED)):
        raise LookupError(f"the privacy gate has no declaration for the {undeclared[0]}")
    if "epsilon" in contents.card and (uncovered := set(contents.card) - set(PRIVATE_CARD.split())):
        raise LookupError(f"a private bundle's budget does not cover the card's {min(uncovered)}")
    return contents


def declared(contents: Contents) -> Contents:
    """A finished bundle without the card's undeclared entries, such as an operator's own notes."""
    card = {name: value for name, value in contents.card.items() if f"card {name}" in DECLARED}
    return replace(contents, card=card)

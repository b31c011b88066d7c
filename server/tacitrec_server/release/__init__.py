"""Signing bundles into a static site. Each function here is one command's work."""

from tacitrec_server.release.catalog import CatalogChange, update_catalog
from tacitrec_server.release.listing import SiteRelease, current_bundle, expiry, releases
from tacitrec_server.release.promotions import read_promotions
from tacitrec_server.release.publishing import publish, rollback
from tacitrec_server.release.repairing import repair
from tacitrec_server.release.signing import init, resign, rotate_keys

__all__ = [
    "CatalogChange",
    "SiteRelease",
    "current_bundle",
    "expiry",
    "init",
    "publish",
    "read_promotions",
    "releases",
    "repair",
    "resign",
    "rollback",
    "rotate_keys",
    "update_catalog",
]

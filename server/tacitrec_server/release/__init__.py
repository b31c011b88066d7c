"""Signing bundles into a static site. Each function here is one command's work."""

from tacitrec_server.release.catalog import CatalogChange, update_catalog
from tacitrec_server.release.listing import SiteRelease, current_bundle, expiry, releases
from tacitrec_server.release.promotions import read_promotions
from tacitrec_server.release.publishing import publish, rollback
from tacitrec_server.release.refreshing import Publication, publish_contents
from tacitrec_server.release.repairing import repair
from tacitrec_server.release.signing import init, resign, rotate_keys

__all__ = [
    "CatalogChange",
    "Publication",
    "SiteRelease",
    "current_bundle",
    "expiry",
    "init",
    "publish",
    "publish_contents",
    "read_promotions",
    "releases",
    "repair",
    "resign",
    "rollback",
    "rotate_keys",
    "update_catalog",
]

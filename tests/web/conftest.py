import pytest
from playwright.sync_api import sync_playwright

import bundles
from javascript.engines import CHROMIUM, need, need_node
from web.visitor import PHONE_HOST, Visitor, served

# Each new window would load the address bar's own pages and start a spare process, which is slow.
UNUSED = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,PreloadTopChromeWebUI,"
    "SpareRendererForSitePerProcess,InitialWebUI,WebUIReloadButton"
)
LEAN = (
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-site-isolation-trials",
    f"--disable-features={UNUSED}",
)


@pytest.fixture(scope="module")
def browser():
    need_node()
    need(CHROMIUM.exists(), f"Chromium at {CHROMIUM}")
    rules = f"--host-resolver-rules=MAP {PHONE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=CHROMIUM, args=[rules, "--no-proxy-server", *LEAN]
        ) as browser,
    ):
        yield browser


@pytest.fixture(scope="module")
def world(browser, tmp_path_factory):
    with served(tmp_path_factory.mktemp("world"), bundles.world_bundle_path()) as demo:
        yield demo


@pytest.fixture
def visit(browser):
    """Opens the app in a browser that has never seen it. No script may fail, or break the page's policy."""
    visitors = []

    def visit(url, **options):
        visitors.append(Visitor(browser, url, **options))
        return visitors[-1]

    yield visit
    for visitor in visitors:
        visitor.page.context.close()
    assert [fault for visitor in visitors for fault in visitor.faults] == []

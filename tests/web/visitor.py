"""The web app's server with a log of what reaches it, and someone who uses the app in Chromium."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from playwright.sync_api import expect

from bundles import NOW
from sites import make_site
from tacitrec_server.demo import web_serve
from tacitrec_server.demo.prepare import DemoFolder

PHONE_HOST = "laptop.test"  # Chromium maps it to loopback, and gives it no more trust than a laptop's address
PATIENCE = 60_000  # milliseconds, for a machine under load
# A page that is transparent is laid out and takes clicks, but is not painted, which is slow with no GPU.
UNPAINTED = "addEventListener('DOMContentLoaded', () => (document.body.style.opacity = 0))"
expect.set_options(timeout=PATIENCE)


@contextmanager
def served(folder, bundle, port=0):
    """`heard` has each request's method, target, headers and the length of its body."""
    folder.mkdir(exist_ok=True)
    site, heard = make_site(folder, bundle, now=NOW), []
    with patch.object(web_serve, "USUAL_PORT", 0):  # or another test's server could take this one's place
        server = web_serve.app_server(DemoFolder(folder), "Sample", "127.0.0.1", port)
    application = server._server.application

    def listening(environ, start):
        headers = sorted((name, value) for name, value in environ.items() if name.startswith("HTTP_"))
        heard.append(
            (environ["REQUEST_METHOD"], environ["REQUEST_URI"], headers, environ.get("CONTENT_LENGTH"))
        )
        return application(environ, start)

    server._server.application = listening
    with server:
        yield SimpleNamespace(
            url=server.url,
            phone_url=f"http://{PHONE_HOST}:{server.port}",
            site=site,
            inbox=folder / "inbox",
            heard=heard,
        )


class Visitor:
    """`script` runs before the app does. The clock stands still, unless the script brings its own."""

    def __init__(self, browser, url, script=None, width=390, clock=True, **options):
        context = browser.new_context(
            viewport={"width": width, "height": 640}, reduced_motion="reduce", **options
        )
        context.set_default_timeout(PATIENCE)
        context.add_init_script(UNPAINTED)
        if clock:
            context.clock.set_fixed_time(NOW)
        self.page, self.faults = context.new_page(), []
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on(
            "console", lambda line: "Content Security" in line.text and self.faults.append(line.text)
        )
        if script:
            self.page.add_init_script(script)
        self.page.goto(url)

    def idle(self):
        self.page.locator("main[aria-busy=false]").wait_for(state="attached")

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()
        self.idle()

    def press(self, name, role="button", double=False):
        """A click elsewhere comes first, or two quick presses in one place would be a double tap."""
        self.page.evaluate("dispatchEvent(new MouseEvent('click'))")
        self.page.get_by_role(role, name=name).first.click(click_count=1 + double)
        self.idle()

    def go(self, tab):
        self.press(tab, "link")

    def skip_welcome(self):
        self.sees("1 of 5")
        self.press("Skip")

    def search(self, query):
        self.go("Search")
        self.page.get_by_role("searchbox").fill(query)
        self.idle()
        return self.titles()

    def titles(self):
        return self.page.locator(".card .open").all_text_contents()

    def cards(self):
        """Each one's title, tags and reason."""
        return self.page.locator(".card .words").all_inner_texts()

    def rows(self):
        """Of the history, the latest first: each one's title and what was done with it."""
        rows = self.page.get_by_role("list", name="items").locator(".grow").all_inner_texts()
        return [tuple(row.split(" · ")[0].split("\n\n")) for row in rows]

    def exported(self):
        self.go("Privacy")
        with self.page.expect_download() as download:
            self.press("Export")
        return download.value.path()

    def fact(self, name):
        return self.page.locator(f"dt:text-is('{name}') + dd")

    def offline_copy_is_kept(self):
        self.page.evaluate("navigator.serviceWorker.ready.then(() => {})")
        self.go("Privacy")
        expect(self.fact("Opens offline")).to_have_text("Yes")

    def focused(self):
        return self.page.evaluate(
            "(({ ariaLabel, textContent }) => ariaLabel ?? textContent)(document.activeElement)"
        )

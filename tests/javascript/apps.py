"""An app on the JavaScript SDK, in Node or in a tab, that a test drives one call at a time."""

import functools
import json
import subprocess
import threading
from contextlib import contextmanager

from javascript.engines import build, need_node

OPEN = """
await globalThis.rec?.close();
globalThis.seconds = now;
globalThis.rec = await sdk.Recommender.open({
  storage: sdk.storage(place),
  trustedRoot: root,
  clock: () => (seconds ? new Date(seconds * 1000) : new Date()),
  ...options,
  key: options.key && Uint8Array.from(options.key),
});
globalThis.sharing = new sdk.Sharing(rec);
"""


class Thrown(Exception):
    """What the app's code threw, as `Name: message`."""


class App:
    """`app(code, name=value)` runs the body of an async function, and gives what that returns."""

    def __init__(self, answer):
        self._answer = answer

    def __call__(self, code, **values):
        answer = json.loads(self._answer(json.dumps([code, values], default=str)))
        if "error" in answer:
            raise Thrown(answer["error"])
        return answer["result"]

    def open(self, place, root=None, now=None, **options):
        """Starts afresh on the storage at `place`, with the globals `rec` and `sharing`."""
        self(OPEN, place=place, root=root and root.decode(), now=now, options=options)
        return self

    def set_clock(self, now):
        self("globalThis.seconds = now", now=now)

    def call(self, method, *arguments):
        """As in `app.call("rec.record", "a", "like")`."""
        return self(f"return {method}(...given)", given=arguments)

    def update(self, url):
        """Gives the bundle's id."""
        return self("return (await rec.update(url)).id", url=url)

    def like(self, *item_ids):
        self("for (const id of ids) await rec.record(id, 'like')", ids=item_ids)

    def page(self, k=10, **options):
        """Gives the ids, and keeps the page itself as the global `page`."""
        code = "globalThis.page = await rec.recommend(k, options); return page.map((item) => item.itemId)"
        return self(code, k=k, options=options)

    def history(self):
        return [event["itemId"] for event in self.call("rec.history")]


@functools.cache
def script(name, *options):
    need_node()
    return build(f"test/apps/{name}.ts", *options)


@contextmanager
def in_node(folder, name="node", *options):
    (path := folder / "app.mjs").write_text(script(name, "--external:node:*", *options), "utf-8")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(["node", path], **pipes) as process:

        def answer(asked):
            print(asked, file=process.stdin, flush=True)
            return process.stdout.readline()

        (watchdog := threading.Timer(900, process.kill)).start()  # so that a call that hangs fails
        try:
            yield App(answer)
        finally:
            watchdog.cancel()
            process.kill()

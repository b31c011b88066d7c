"""How long after a reaction does the app show the new feed?

    xvfb-run -s "-screen 0 1600x1000x24" python benchmarks/redraw.py BUNDLE

Sends mouse events to the real window, at a phone's size and a laptop's. The clock runs from the release of
the button until the frame with the new cards is drawn. That takes in the synced write, the ranking, the
reasons, the text, the covers and the drawing, which under Xvfb is done by the CPU. Two of three reactions are
likes, and each is on the first card in view that has none, so that the most cards are replaced. The target is
100 ms.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from tacitrec_demo import launch
from tacitrec_demo.device import Device
from tacitrec_server.console.text import table

PAUSE = 0.7  # seconds between reactions, in which the app collects its garbage


def settle(loop: Any) -> None:
    from kivy.animation import Animation

    loop.idle()
    while Animation._instances:
        time.sleep(0.1)
        loop.idle()
    loop.idle()


def react(app: Any, loop: Any, action: str) -> tuple[float, float, int]:
    """The milliseconds by the clock and of CPU, and the number of cards that were drawn anew."""
    from kivy.graphics.opengl import glFinish

    cards, window = app.screen.list, loop.window
    index = next(n for n, pick in enumerate(app.feed.picks) if pick.item_id not in app.opinions)
    cards.jump_to(cards.header.height + index // cards._columns * cards._step)
    settle(loop)
    card, before = cards.cards[index], list(cards.cards.values())
    x, y = card.buttons[action].to_window(*card.buttons[action].center)
    window.dispatch("on_mouse_down", x, window.height - y, "left", [])
    loop.idle()
    glFinish()
    start, cpu = time.perf_counter(), time.process_time()
    window.dispatch("on_mouse_up", x, window.height - y, "left", [])
    loop.idle()
    glFinish()
    took = 1000 * (time.perf_counter() - start), 1000 * (time.process_time() - cpu)
    after = dict(cards.cards)
    if app.opinions.get(card.pick.item_id) != action or after[index + 1] in before:
        raise SystemExit("the frame after a reaction did not show the new feed")
    time.sleep(PAUSE)
    settle(loop)
    return *took, sum(card not in before for card in after.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--reactions", type=int, default=40)
    args = parser.parse_args()
    os.environ["KCFG_GRAPHICS_MAXFPS"] = "0"  # or a frame begins by sleeping
    launch.open_window(launch.PHONE)
    from kivy.base import EventLoop

    from tacitrec_demo.app import DemoApp

    rows = []

    def measure() -> None:
        for size in (launch.PHONE, launch.LAPTOP):
            EventLoop.window.size = size
            while tuple(app.root.size) != size:
                EventLoop.idle()
            app.navigate("feed")
            app.erase()
            settle(EventLoop)
            actions = ["dislike" if n % 3 == 2 else "like" for n in range(args.reactions)]
            clock, cpu, cards = np.array([react(app, EventLoop, action) for action in actions]).T
            figures = [cards.mean(), *np.percentile(clock, [50, 95, 100]), np.median(cpu)]
            rows.append(["{}×{}".format(*size), *(f"{figure:.0f}" for figure in figures)])

    with tempfile.TemporaryDirectory() as folder:
        device = Device(Path(folder), None, None, args.bundle)
        app, EventLoop.mainloop = DemoApp(device), measure
        with device.rec:
            app.run()
    print(table(["Window", "new cards", "median ms", "95th percentile", "slowest", "median ms of CPU"], rows))


if __name__ == "__main__":
    main()

"""A user for the real window: it reads what is drawn, and sends mouse and key events.

Kivy has one window for the life of a process, so each visit is a process of its own.
"""

import time
from functools import partial

from tacitrec_demo import launch

PATIENCE = 60  # seconds, for a download on a busy machine


def visit(scene, start):
    """Call `start`, one of the app's entry points, with `scene(robot)` in place of Kivy's main loop."""
    open_window, played = launch.open_window, []

    def open_and_take_over(size):
        open_window(size)
        from kivy.base import EventLoop

        def play():
            robot = Robot()
            played.append(scene(robot))
            robot.pixels()

        EventLoop.mainloop = play

    launch.open_window = open_and_take_over
    start()
    assert played, "the app ended before its window opened"
    return played[0]


class Robot:
    def __init__(self):
        from kivy.app import App
        from kivy.base import EventLoop

        self.app, self.window, self._loop = App.get_running_app(), EventLoop.window, EventLoop
        self.rec = self.app.device.rec
        self.rec.recommend = partial(self.rec.recommend, seed=0)
        self.settle()

    def frame(self):
        """Kivy's own, less the painting, which takes most of a test's time with no GPU. `pixels` paints."""
        from kivy.clock import Clock

        Clock.tick()
        self._loop.dispatch_input()
        Clock.tick_draw()

    def settle(self):
        """Run frames until nothing moves."""
        from kivy.animation import Animation

        for _ in range(2):
            self.frame()
        while Animation._instances:
            for animation in list(Animation._instances):
                for _ in range(2):  # its first step only starts it
                    animation._update(animation.duration)
            self.frame()
        self.frame()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"still waiting, at {self.words()}"
            self.frame()
        self.settle()

    def updated(self):
        self.until(lambda: not self.app.updating)

    def resize(self, size):
        self.window.size = size
        self.until(lambda: tuple(self.app.root.size) == size)

    def _all(self, kind, within=None):
        return [each for each in (within or self.app.root).walk(restrict=True) if isinstance(each, kind)]

    def words(self):
        from tacitrec_demo.ui.text import Text

        return [each.text for each in self._all(Text)]

    def sees(self, text):
        return any(text in words for words in self.words())

    def targets(self, within=None):
        from tacitrec_demo.ui.controls import Tappable

        return self._all(Tappable, within or self.app._dialog)

    def cards(self):
        """In reading order."""
        from tacitrec_demo.ui.cards import Card

        return sorted(self._all(Card), key=lambda card: (-card.y, card.x))

    def tap(self, name, within=None, double=False):
        found = [target for target in self.targets(within) if target.name == name]
        assert found, f"there is no {name!r} among {[target.name for target in self.targets(within)]}"
        self.click(found[0], double)

    def click(self, widget, double=False):
        """Turn the wheel until the widget is in view, then press and release on it."""
        from tacitrec_demo.ui.scroller import Scroller

        for scroller in self._all(Scroller):
            if widget in scroller.content.walk(restrict=True):
                off = scroller.center_y - widget.to_window(*widget.center)[1]
                if abs(off) > scroller.height / 2 - 20:
                    self.wheel(round(off / 64), scroller.center)
        place = widget.to_window(*widget.center)
        (detector,) = (each for each in self._loop.postproc_modules if hasattr(each, "find_double_tap"))
        detector.touches, detector.double_tap_time = (
            {},
            PATIENCE,
        )  # so that the machine's speed decides nothing
        for _ in range(1 + double):
            self._mouse("left", place)
            self.settle()

    def wheel(self, notches, at=None):
        for _ in range(abs(notches)):
            self._mouse("scrollup" if notches > 0 else "scrolldown", at or self.window.center)
        self.settle()

    def drag(self, start, end):
        self._mouse("left", start, end)
        self.settle()

    def _mouse(self, button, start, end=None):
        down, up = ((x, self.window.height - y) for x, y in (start, end or start))
        self.window.dispatch("on_mouse_down", *down, button, [])
        self._loop.dispatch_input()
        if end:
            self.window.dispatch("on_mouse_move", *up, [])
            self._loop.dispatch_input()
        self.window.dispatch("on_mouse_up", *up, button, [])
        self._loop.dispatch_input()

    def type(self, text):
        if not self.app.screen.field.focus:  # a second click would select a word
            self.click(self.app.screen.field)
        self.window.dispatch("on_textinput", text)
        self.until(lambda: not self.app.screen._later.is_triggered)

    def key(self, code, *modifiers):
        self.window.dispatch("on_keyboard", code, 0, None, list(modifiers))
        self.settle()

    def escape(self):
        self.key(27)

    def pixels(self):
        """The window as it is drawn: `(height, width, 3)`."""
        import numpy as np
        from kivy.graphics.opengl import GL_RGBA, GL_UNSIGNED_BYTE, glReadPixels
        from kivy.lang import Builder

        Builder.sync()  # A canvas follows its widget only here, and `frame` leaves that out.
        self.window.dispatch("on_draw")
        width, height = self.window.size
        data = glReadPixels(0, 0, width, height, GL_RGBA, GL_UNSIGNED_BYTE)
        return np.frombuffer(data, np.uint8).reshape(height, width, 4)[::-1, :, :3]

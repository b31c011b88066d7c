"""Opening the window. Kivy acts when it is imported, so it is set up here first."""

import json
import logging
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from tacitrec_demo.device import Device

LAPTOP = (1280, 760)
PHONE = (360, 740)


class StartupError(Exception):
    """Its text is the whole message for the user."""


def open_window(size: tuple[int, int] | None) -> None:
    """Call it before importing anything from `ui` or `screens`. A phone's window has no `size` to choose."""
    if find_spec("kivy") is None:
        raise StartupError("the app needs Kivy: pip install 'tacitrec[demo]'")
    # Otherwise Kivy takes over argv and logging, and writes other libraries' log lines to disk.
    os.environ.update(KIVY_NO_ARGS="1", KIVY_LOG_MODE="PYTHON", KIVY_NO_FILELOG="1", KIVY_NO_CONFIG="1")
    os.environ.setdefault("KIVY_WINDOW", "sdl2")
    logging.getLogger("kivy").addHandler(logging.NullHandler())
    if size and sys.platform == "linux":
        if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise StartupError("there is no display to open a window on: DISPLAY is not set")
        os.environ.setdefault("SDL_VIDEODRIVER", "x11,wayland")  # SDL's last resort is an invisible window
        os.environ.setdefault("KIVY_CLIPBOARD", "sdl2")  # xclip would keep a history after the app ends

    from kivy.config import Config

    Config.set("kivy", "exit_on_escape", "0")
    Config.set("graphics", "multisamples", "0")  # the shapes bring their own smooth edges
    Config.set("postproc", "double_tap_time", "400")
    Config.set("postproc", "double_tap_distance", "40")  # in thousandths of the window
    if size:
        for name, value in zip(("width", "height"), size, strict=True):
            Config.set("graphics", name, value)
        Config.set("graphics", "minimum_width", 340)
        Config.set("graphics", "minimum_height", 560)
        if sys.platform == "linux":
            Config.remove_option("input", "%(name)s")  # or a touchpad also acts as a touch screen
        Config.set("input", "mouse", "mouse,disable_multitouch")

    from kivy.core.window import Window

    if Window is None:
        raise StartupError("cannot open a window: the display does not answer, or has no OpenGL")


def run(device: Device, note: str) -> None:
    from tacitrec_demo.app import DemoApp

    with device.rec:
        DemoApp(device, note).run()


def run_staged(folder: Path) -> None:
    """The phone's entry point, for a folder that `tacitrec_demo.stage` wrote."""
    import certifi

    os.environ.setdefault("SSL_CERT_FILE", certifi.where())  # Android's Python has no certificates
    private = os.environ.get("ANDROID_PRIVATE")  # unlike the app's own folder, it outlives an upgrade
    open_window(None if private else PHONE)
    settings = json.loads((folder / "settings.json").read_bytes())
    data_dir = Path(private or Path.home()) / ".tacitrec-demo" / "staged"
    shipped = folder / "root.json", folder / "fallback.bundle"
    device = Device(data_dir, settings["server"], *shipped, settings.get("collector"))
    run(device, settings["note"])

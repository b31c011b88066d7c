"""Smooth shapes as white textures, for the canvas to tint. Kivy's own curves have jagged edges."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from kivy.graphics.texture import Texture
from numpy.typing import NDArray

Field: TypeAlias = NDArray[np.float64]
Shape: TypeAlias = Callable[[Field, Field], Field]  # the signed distance to its edge, negative inside


def mask(shape: Shape, pixels: int) -> Any:
    """The shape lies in the unit square, with y pointing down."""
    steps = (np.arange(pixels) + 0.5) / pixels
    x, y = np.meshgrid(steps, steps[::-1])
    image = np.full((pixels, pixels, 4), 255, np.uint8)
    image[..., 3] = 255 * np.clip(0.5 - shape(x, y) * pixels, 0, 1)

    def fill(texture: Any) -> None:
        texture.blit_buffer(image.tobytes(), colorfmt="rgba")

    texture = Texture.create((pixels, pixels), colorfmt="rgba", callback=fill)
    texture.add_reload_observer(fill)  # a phone may drop the GL context of an app in the background
    _FILLERS.append(fill)
    return texture


_FILLERS: list[Callable[[Any], None]] = []  # Kivy holds its observers weakly

"""Showing images in a window, at the pace of the game."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pygame
from PIL import Image

from pipeline.errors import ConfigError

_UNSEEN_DRIVERS = ("offscreen", "dummy")  # what SDL falls back on, with no error
_POLL_SECONDS = 0.02


class _ClosedError(Exception):
    """Raised when the user closes the window, to leave the episode under way."""


class Window:
    """A pygame window. Space pauses it, and Escape or Q closes it."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._paused = False
        self._due = time.monotonic()

    def show(self, image: Image.Image, fps: float) -> None:
        # Looked up each time, since an environment that draws with pygame may have shut it down.
        surface = pygame.display.get_surface()
        if surface is None or surface.get_size() != image.size:
            surface = pygame.display.set_mode(image.size)
            pygame.display.set_caption(self._title)
        surface.blit(pygame.image.frombytes(image.tobytes(), image.size, "RGB"), (0, 0))
        pygame.display.flip()
        self._due = max(self._due + 1 / fps, time.monotonic())
        self._read_events()
        while self._paused or time.monotonic() < self._due:
            left = _POLL_SECONDS if self._paused else max(0.0, self._due - time.monotonic())
            time.sleep(min(left, _POLL_SECONDS))
            self._read_events()

    def _read_events(self) -> None:
        for event in pygame.event.get():
            key = event.key if event.type == pygame.KEYDOWN else None
            if event.type == pygame.QUIT or key in (pygame.K_ESCAPE, pygame.K_q):
                raise _ClosedError
            if key == pygame.K_SPACE:
                self._paused = not self._paused


@contextmanager
def open_window(title: str) -> Iterator[Window]:
    """Yield a window, which appears with its first image. Closing it leaves the `with` block, with no error."""
    try:
        if any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
            with suppress(pygame.error):
                pygame.display.init()
        driver = pygame.display.get_driver() if pygame.display.get_init() else None
        if driver is None or (driver in _UNSEEN_DRIVERS and driver != os.environ.get("SDL_VIDEODRIVER")):
            raise ConfigError("There is no display to open a window on. Record instead, with --video play.mp4.")
        with suppress(_ClosedError):
            yield Window(title)
    finally:
        pygame.display.quit()

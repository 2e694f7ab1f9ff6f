"""A window in which a policy plays in real time."""

from __future__ import annotations

import importlib
import os
import sys
import time
from typing import Any

from hogwild.config.variables import exported
from hogwild.errors import InputError
from hogwild.interfaces import Actor
from hogwild.watching.stage import HUSH, Stage

_MOST_BEHIND = 0.25  # Seconds for which frames are skipped in order to catch up.


def _open_display(what: str, instead: str) -> Any:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"))):
        raise InputError(f"{what} needs a screen, and DISPLAY names none. {instead}")
    with exported(HUSH):
        pygame = importlib.import_module("pygame")
    try:
        with exported({"SDL_NO_SIGNAL_HANDLERS": "1"}):
            pygame.display.init()
        # With no screen, SDL falls back on one that nobody sees.
        if pygame.display.get_driver() in ("offscreen", "dummy") and not os.environ.get("SDL_VIDEODRIVER"):
            pygame.display.quit()
            raise pygame.error("none was found")
    except pygame.error as error:
        raise InputError(f"{what} needs a screen ({error}). {instead}") from None
    return pygame


def check_screen(what: str, instead: str) -> None:
    _open_display(what, instead).display.quit()


class Window:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._pygame = stage, _open_display("The window", "")
        self._screen: Any = None

    def show(self, actor: Actor, title: str) -> bool:
        """Play an episode. Returns False if the user has closed the window."""
        pygame, due, drawn = self._pygame, time.monotonic(), 0.0
        pygame.display.set_caption(title)
        for _ in self._stage.play(actor):
            due = max(due + 1 / self._stage.rate, time.monotonic() - _MOST_BEHIND)
            if not self._stage.gives_frames:  # It has drawn itself, at its own pace.
                continue
            if time.monotonic() < due or time.monotonic() > drawn + _MOST_BEHIND:
                self._draw()
                drawn = time.monotonic()
            for event in pygame.event.get():
                if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                    return False
            time.sleep(max(0.0, due - time.monotonic()))
        return True

    def _draw(self) -> None:
        pygame, frame = self._pygame, self._stage.frame()
        size = frame.shape[1::-1]
        if self._screen is None or self._screen.get_size() != size:
            self._screen = pygame.display.set_mode(size)
        self._screen.blit(pygame.image.frombuffer(frame, size, "RGB"), (0, 0))
        pygame.display.flip()

    def close(self) -> None:
        self._pygame.display.quit()

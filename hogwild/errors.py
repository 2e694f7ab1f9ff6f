"""The errors that users see. Each message names the cause and the way out."""

from __future__ import annotations

import difflib
import importlib.util
import re
from collections.abc import Iterable


class InputError(ValueError):
    """A setting, file or environment is unusable. Raised before any process starts."""


class TrainingError(RuntimeError):
    """A run failed after it started. The message holds the original traceback."""


class StorageError(OSError):
    """A file of a run could not be written."""

    def __str__(self) -> str:
        return f"Cannot write {self.filename}: {self.strerror}. Earlier checkpoints are whole: mend that, and resume."

    @staticmethod
    def cause_in(message: str) -> str | None:
        """Return the file and the reason, if a run's error message is one of these."""
        found = re.fullmatch(r"(Cannot write .*)\. Earlier checkpoints are whole.*", message)
        return found[1] if found else None


def suggest(word: str, choices: Iterable[str], cutoff: float = 0.5, otherwise: str = "") -> str:
    """A sentence that offers the choice nearest to `word`, or if none is near, `otherwise` or all of them."""
    by_folded = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower(), by_folded, n=1, cutoff=cutoff)
    if near:
        return f"Did you mean {by_folded[near[0]]}?"
    return otherwise or f"Choose from: {', '.join(by_folded.values())}."


def needs_extra(what: str, extra: str, error: Exception) -> InputError:
    return InputError(f'{what} needs the {extra} extra ({error}). Run: pip install "hogwild[{extra}]"')


def require(what: str, extra: str, *modules: str) -> None:
    """Refuse early if an extra is missing, without the time that importing it takes."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise needs_extra(what, extra, ImportError(f"No module named {module!r}"))

"""Fonts for the characters that a figure's usual one lacks, such as Chinese ones."""

from __future__ import annotations

import contextlib
import functools
import warnings

USUAL = "DejaVu Sans"


def covering(text: str) -> dict[str, str]:
    """Return the file of each installed font that `text` needs beside the usual one, by family, or else warn."""
    if text.isascii():
        return {}
    from matplotlib import font_manager

    missing = {c for c in text if c.isprintable() and not c.isspace()} - _characters(font_manager.findfont(USUAL))
    found = {}
    # The system is asked anew, since Matplotlib's list does not know of a font that was installed after it was made.
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: ("regular" not in path.lower(), path)):
        if missing and missing & _characters(path):
            with contextlib.suppress(OSError, RuntimeError):  # It may have only bitmaps.
                font_manager.fontManager.addfont(path)
                found[font_manager.get_font(path).family_name] = path
                missing -= _characters(path)
    if missing:
        warnings.warn(
            f"No installed font has {''.join(sorted(missing)[:8])}, so figures show boxes in their place. Install one "
            "that does, such as Noto Sans CJK. For a study, `hogwild report` then draws the figures again.",
            stacklevel=1,
        )
    return found


@functools.cache
def _characters(path: str) -> frozenset[str]:
    from matplotlib import ft2font

    try:
        return frozenset(map(chr, ft2font.FT2Font(path).get_charmap()))
    except (OSError, RuntimeError):
        return frozenset()

"""Runs the benchmarks that the manual names, and writes what each prints into its place there.

`python -m benchmarks [NAME...]`. A place lies between `<!-- python -m benchmarks.NAME ... -->` and `<!-- end -->`.
"""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PLACE = re.compile(r"<!-- python (-m benchmarks\.(\w+).*?) -->\n(.*?)<!-- end -->", re.DOTALL)


def fill(page: Path, wanted: list[str]) -> None:
    """The page is saved after each, so an interruption loses only the one that was running."""
    for arguments, name, _ in PLACE.findall(page.read_text("utf-8")):
        if name in wanted or not wanted:
            print(f"python {arguments}", flush=True)
            printed = subprocess.check_output([sys.executable, *shlex.split(arguments)], cwd=ROOT, encoding="utf-8")
            text = page.read_text("utf-8")
            (place,) = (place for place in PLACE.finditer(text) if place[1] == arguments)
            page.write_text(f"{text[: place.start(3)]}\n{printed.strip()}\n\n{text[place.end(3) :]}", "utf-8")
            print(printed, flush=True)


def main(wanted: list[str]) -> None:
    pages = sorted((ROOT / "docs").glob("*.md"))
    known = {name for page in pages for _, name, _ in PLACE.findall(page.read_text("utf-8"))}
    if unknown := set(wanted) - known:
        sys.exit(f"The manual has no place for {', '.join(unknown)}. Choose from: {', '.join(sorted(known))}.")
    for page in pages:
        fill(page, wanted)


if __name__ == "__main__":
    main(sys.argv[1:])

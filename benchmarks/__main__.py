"""`python -m benchmarks [NAME...]` runs the benchmarks that the manual names, and writes their tables there.

A table's place lies between `<!-- python -m benchmarks.NAME ... -->` and `<!-- end -->`. After a stop or a failure,
the same command goes on with the tables that it had not finished.
"""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks import common

PAGES = [*sorted((common.ROOT / "docs").glob("*.md")), common.ROOT / "benchmarks/README.md"]
PLACE = re.compile(r"<!-- python (-m benchmarks\.(\w+).*?) -->\n(.*?)<!-- end -->", re.DOTALL)


def write(page: Path, arguments: str, table: str) -> None:
    if common.CAPTION not in table:  # A benchmark that keeps a log knows better where its runs were made.
        table = f"{table.strip()}\n{common.caption([common.provenance()])}"
    text = page.read_text("utf-8")
    (place,) = (place for place in PLACE.finditer(text) if place[1] == arguments)
    page.write_text(f"{text[: place.start(3)]}\n{table.strip()}\n\n{text[place.end(3) :]}", "utf-8")


def fill(pages: Sequence[Path], wanted: Sequence[str], progress: Path) -> list[str]:
    """Make each table that `progress` does not list, and return the commands that failed."""
    places = [(page, *place[:2]) for page in pages for place in PLACE.findall(page.read_text("utf-8"))]
    known = {name for _, _, name in places}
    if unknown := set(wanted) - known:
        sys.exit(f"The manual has no place for {', '.join(unknown)}. Choose from: {', '.join(sorted(known))}.")
    finished, failed = progress.read_text().splitlines() if progress.exists() else [], []
    for page, arguments, name in places:
        if arguments in finished or (wanted and name not in wanted):
            continue
        print(f"python {arguments}", flush=True)
        command = [sys.executable, *shlex.split(arguments)]
        result = subprocess.run(command, cwd=common.ROOT, stdout=subprocess.PIPE, encoding="utf-8")
        print(result.stdout, flush=True)
        if result.returncode:
            failed.append(f"python {arguments}")
            continue
        if result.stdout.strip():  # A benchmark prints nothing on a processor that it cannot measure.
            write(page, arguments, result.stdout)
        finished.append(arguments)
        progress.write_text("\n".join(finished))
    if not failed:
        progress.unlink(missing_ok=True)
    return failed


def main(wanted: list[str]) -> None:
    common.CACHE.mkdir(parents=True, exist_ok=True)
    if failed := fill(PAGES, wanted, common.CACHE / "-".join(["finished", *sorted(wanted)])):
        sys.exit("These failed, and their tables are unchanged:\n" + "\n".join(failed))


if __name__ == "__main__":
    main(sys.argv[1:])

"""`python -m benchmarks.studies NAME`: the main tables of a shipped study, or of `scale` on LunarLander.

The sweep's folder is kept in the cache until it is whole, so that it can be stopped and continued.
"""

from __future__ import annotations

import argparse
import shutil
import sys

import hogwild
from benchmarks import common
from hogwild.config import presets


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.studies")
    parser.add_argument("name", choices=["scale", *presets.studies()])
    name = parser.parse_args().name
    common.begin()
    out = common.CACHE / "studies" / name
    if name == "scale":
        result = hogwild.scale(env="LunarLander-v3", workers=[1, 2], controls=[], seeds=20, out=out, quiet=True)
    else:
        result = hogwild.study(name, out=out, quiet=True)
    if result.failed:
        sys.exit(f"Some runs failed. See {result.report}.")
    for table in result._report.main:
        common.header(*table.headings)
        for cells in table.texts:
            common.row(*cells)
    print(*result.notes, sep="\n", file=sys.stderr)
    shutil.rmtree(out)


if __name__ == "__main__":
    main()

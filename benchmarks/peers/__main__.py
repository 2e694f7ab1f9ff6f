"""`python -m benchmarks.peers PART [ROW...]`: the time to the target, the rate on the same work, or the limit.

`build` only installs and compiles the peers, which the other parts also do when they have to.
"""

from __future__ import annotations

import argparse

from benchmarks import common
from benchmarks.peers import builds, limit, races, rates
from benchmarks.peers.rows import ROWS

PARTS = {"races": races.main, "rates": rates.main, "limit": limit.main, "build": builds.main}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("part", choices=PARTS)
    common.add_names(parser, ROWS)
    arguments = parser.parse_args()
    PARTS[arguments.part]([ROWS[name] for name in common.picked(arguments)])


if __name__ == "__main__":
    main()

"""A real Ray cluster on this machine's loopback: two nodes, each tied to a core of its own.

`python -m benchmarks.two_nodes` prints a line of JSON for each node, with the cluster's address. A number on its input
adds a node that offers so many cores. It ends with its input, or on Ctrl-C.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from hogwild.cluster import connection

# Ray takes 15 s or more to give a dead node up. Here it takes about 2.
_PROMPT = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 400}


class TwoNodes:
    """A hold on that command."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process, self.pid = process, process.pid
        self.nodes = [self._read(), self._read()]  # The first is the head.
        self.address: str = self.nodes[0]["address"]

    def _read(self) -> dict[str, Any]:
        assert self._process.stdout
        return json.loads(self._process.stdout.readline())

    def add(self, cores: int = 1) -> dict[str, Any]:
        print(cores, file=self._process.stdin, flush=True)
        self.nodes.append(self._read())
        return self.nodes[-1]

    def kill(self, node: dict[str, Any]) -> None:
        """As a power cut would: none of its processes gets to say so."""
        self.nodes.remove(node)
        raylet = psutil.Process(node["pid"])
        processes = [raylet, *raylet.children(recursive=True)]
        for end, process in itertools.product((psutil.Process.suspend, psutil.Process.kill), processes):
            with contextlib.suppress(psutil.NoSuchProcess):
                end(process)


@contextlib.contextmanager
def started() -> Iterator[TwoNodes]:
    command, pipe = [sys.executable, "-m", "benchmarks.two_nodes"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=Path(__file__).parents[1]) as process:
        yield TwoNodes(process)


def main() -> None:
    cores = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as folder, connection.private():
        from ray.cluster_utils import Cluster

        os.environ["RAY_TMPDIR"] = folder  # So that `--ray auto` still finds a cluster of the user's own.
        cluster = Cluster()
        try:
            for number, offered in enumerate(itertools.chain((1, 1), map(int, sys.stdin))):
                os.sched_setaffinity(0, [cores[min(number, 1) % len(cores)]] if offered == 1 else cores)
                head = {} if number else {"include_dashboard": False, "_system_config": _PROMPT}
                node = cluster.add_node(num_cpus=offered, **head)
                pid = node.all_processes["raylet"][0].process.pid
                print(json.dumps({"address": cluster.address, "id": node.node_id, "pid": pid}), flush=True)
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()

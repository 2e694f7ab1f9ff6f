"""A cluster as the place where a sweep or a search makes its runs."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import cloudpickle

from hogwild.cluster import connection, inventory, remote_run
from hogwild.cluster.inventory import Kind
from hogwild.errors import InputError, TrainingError
from hogwild.runs.folder import RunFolder
from hogwild.runtime.launch import signals
from hogwild.runtime.launch.callbacks import Callback
from hogwild.runtime.monitor.display import say
from hogwild.runtime.plan import warm_start
from hogwild.runtime.plan.plan import Plan
from hogwild.runtime.shared.clock import now
from hogwild.studies.attempts import Interrupted, note_failure
from hogwild.studies.records import CIRCUMSTANCES, Run

_POLL, _ROLL_CALL, _LONG_WAIT = 0.2, 2.0, 60.0  # Seconds.
_WIDEST = 256  # Each run under way has a thread here.
_MOST_LOSSES = 3  # Of one run, before it is taken to be the cause.


class _CalledOff(Exception):
    """Another job has failed, or a signal has come."""


@contextlib.contextmanager
def opened(address: str, quiet: bool, timed: bool, plans: Sequence[Plan]) -> Iterator[ClusterVenue]:
    for settings in (plan.settings for plan in plans):
        if settings.device != "cpu" or settings.render:
            raise InputError("--ray gives a run neither a GPU nor a screen. Leave out device and render.")
    with connection.opened(address) as (ray, _):
        yield ClusterVenue(ray, quiet, timed)


class ClusterVenue:
    def __init__(self, ray: Any, quiet: bool, timed: bool) -> None:
        """Runs that are `timed` against each other stay on one kind of node, and each has its node to itself."""
        self._ray, self._quiet, self._timed = ray, quiet, timed
        self._inventory, self._remote_run = inventory.NodeInventory(ray), ray.remote(max_retries=0)(remote_run.run)
        self._nodes, self._called_at = self._inventory.checked(), now()
        totals = collections.Counter[Kind]()
        for kind in self._nodes.values():
            totals[kind] += kind.cores
        self._kind = max(totals, key=lambda kind: (kind.cores, totals[kind], kind))  # That of timed runs.
        self.width = 1
        self._baton, self._called_off = threading.Lock(), threading.Event()

    @property
    def cores(self) -> int:
        return self._kind.cores

    def prepare(self, plans: Sequence[Plan], earlier: Sequence[Run]) -> None:
        for run in (run for run in earlier if self._timed and run.figure("hardware")):
            cores = run.figure("node.cores") or run.figure("hardware.usable_cores")
            self._kind = Kind(run.figure("hardware.cpu"), run.figure("hardware.system"), cores)
        if not (nodes := self._suitable()):
            raise InputError(
                f"The earlier runs were timed on {self._kind}, and the cluster has no such node. "
                "Add one, or choose another --out."
            )
        least = min(self._cores(plan, nodes) for plan in plans)
        self.width = min(_WIDEST, sum(kind.cores // least for kind in nodes.values()))
        if not self._quiet:
            alike = f", each {self._kind}" * self._timed
            say(f"Running up to {self.width} at once, on {len(nodes)} node{'s' * (len(nodes) > 1)}{alike}.")

    def _suitable(self) -> dict[str, Kind]:
        if now() - self._called_at > _ROLL_CALL:
            self._nodes, self._called_at = self._inventory.live(), now()
        return {node: kind for node, kind in self._nodes.items() if kind == self._kind or not self._timed}

    def _cores(self, plan: Plan, nodes: Mapping[str, Kind]) -> int:
        """One for each process that learns, or as many as the largest node has."""
        most = max(kind.cores for kind in nodes.values())
        if self._timed or plan.settings.pin:
            return most
        return min(most, 1 if plan.settings.serial else len(plan.learners))

    def perform(self, jobs: Iterable[Callable[[], object]], most: int | None = None) -> None:
        waiting, errors = iter(jobs), list[BaseException]()

        def work() -> None:
            with self._baton:
                try:
                    while not self._called_off.is_set() and (job := next(waiting, None)):
                        job()
                except _CalledOff:
                    pass
                except BaseException as error:
                    errors.append(error)
                    self._called_off.set()

        threads = [threading.Thread(target=work, daemon=True) for _ in range(min(self.width, most or self.width))]
        with signals.catching(self._called_off.set) as received:
            with signals.blocked():  # So that they come to this thread, which is the one to handle them.
                for thread in threads:
                    thread.start()
            for thread in threads:
                while thread.is_alive():
                    thread.join(_POLL)
        if received:
            raise Interrupted(received[0])
        if errors:
            raise errors[0]

    def attempt(self, plan: Plan, place: RunFolder, callback: Callback | None = None) -> None:
        """A run whose node or process is lost is made again, from the start."""
        errors, losses, refusals = self._ray.exceptions, 0, dict[str, str]()
        message = cloudpickle.dumps((dataclasses.replace(plan, brought=warm_start.gather(plan)), callback))
        while True:
            nodes = self._await_nodes(refusals)
            cores = self._cores(plan, nodes)
            able = [node for node, kind in nodes.items() if kind.cores >= cores]
            call = self._remote_run.options(num_cpus=cores, label_selector={"ray.io/node-id": f"in({','.join(able)})"})
            try:
                node, host, outcome = self._outcome(call.remote(message), able)
            except errors.RayTaskError as error:
                if not isinstance(error.cause, Interrupted):
                    return self._give_up(plan, place, str(error))
                cause = "it was sent a signal"
            except errors.RayError as error:
                cause = connection.reason(error)
            else:
                if isinstance(outcome, str):
                    refusals[node] = f"{host} said: {outcome}"
                    continue
                where = {"id": node, "host": host, "cores": nodes[node].cores, "reserved": cores}
                return remote_run.unpack(outcome, place, {"node": where, "losses": losses})
            if (losses := losses + 1) > _MOST_LOSSES:
                return self._give_up(plan, place, f"The run was lost {losses} times. The last time: {cause}")
            if not self._quiet:
                say(f"  {place.path.parent.name}, {place.path.name} was lost, and is being run again: {cause}")

    def _give_up(self, plan: Plan, place: RunFolder, error: str) -> None:
        place.clear(CIRCUMSTANCES)
        note_failure(plan, place, error)

    def _await_nodes(self, refusals: Mapping[str, str]) -> dict[str, Kind]:
        """Those that suit, and have not refused the run."""
        deadline, advice = now() + _LONG_WAIT, "The runs that ended are kept: repeat the command to continue."
        while not (nodes := self._suitable()):
            if now() > deadline:
                raise TrainingError(f"The cluster has had no suitable node for {_LONG_WAIT:g} s. {advice}")
            self._giving_way(lambda: self._called_off.wait(_POLL))
        if nodes.keys() <= refusals.keys():
            raise TrainingError(f"No node can make one of the runs. {[*refusals.values()][-1]}\n{advice}")
        return {node: kind for node, kind in nodes.items() if node not in refusals}

    def _outcome(self, call: Any, able: Sequence[str]) -> Any:
        """Ray would keep a task waiting for ever for nodes that are gone."""
        try:
            while not self._giving_way(lambda: self._ray.wait([call], timeout=_POLL)[0]):
                if self._suitable().keys().isdisjoint(able):
                    raise self._ray.exceptions.RayError("its nodes have left the cluster")
        except BaseException:
            self._ray.cancel(call, force=True)
            raise
        return self._ray.get(call)

    def _giving_way(self, wait: Callable[[], Any]) -> Any:
        self._baton.release()
        try:
            outcome = wait()
        finally:
            self._baton.acquire()
        if self._called_off.is_set():
            raise _CalledOff
        return outcome

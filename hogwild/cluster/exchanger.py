"""The role that starts a run's nodes, carries messages between them and the hub, and replaces one that is lost.

Each node has at most one call on its way, and none waits for another.
"""

from __future__ import annotations

import contextlib
import math
import pickle
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from hogwild.cluster import connection, member
from hogwild.cluster.hub import Account, Hub
from hogwild.cluster.node import Answer, Node
from hogwild.cluster.topology import EXCHANGER, Elsewhere
from hogwild.errors import InputError, TrainingError
from hogwild.runs import logs
from hogwild.runs.folder import RunFolder, write_json
from hogwild.runtime.launch.faults import Fault, Faults
from hogwild.runtime.monitor.display import say
from hogwild.runtime.shared.arena import Arena, Counter, Flag
from hogwild.runtime.shared.clock import now
from hogwild.runtime.shared.waiting import Waiter

_LONGEST_TURN = 0.05  # Seconds, as are the next.
_STOP_GRACE = 20.0  # For a node's workers to stop and its planners to finish.
_SLOW_START = 15.0
_RESUME = "What had arrived is saved: go on with `hogwild resume`, with or without --ray."


@dataclass(eq=False)
class _Link:
    """One life of one node. It is placed, then started, and then ready."""

    slot: int
    actor: Any
    call: Any  # The one that is on its way, if any.
    record: dict[str, Any] = field(default_factory=dict)
    account: Account | None = None
    ready: bool = False
    memory: int = 0
    due: float = 0.0
    silent: float = 0.0  # Seconds since it was called.
    joined_at: float = math.inf


class Exchanger:
    def __init__(
        self, cluster: connection.Cluster, reserved: Mapping[str, Any], arena: Arena, folder: RunFolder, quiet: bool
    ) -> None:
        """`reserved` are the arguments of a placement group, with a bundle for each node."""
        self.done = False
        self._arena, self._folder, self._quiet, self._settings = arena, folder, quiet, arena.plan.settings
        self._counters, waiter = arena.counters[EXCHANGER], Waiter(arena, EXCHANGER)
        self._hub = Hub(arena, lambda: waiter.wait(Flag.ABORT))
        self._faults = Faults(
            self._settings.restart, lambda text: logs.append_fault(folder, text), redacted=arena.plan.redacted
        )
        self._records = logs.read_nodes(folder)
        for record in (record for record in self._records if record["state"] == "live"):
            record |= {"state": "lost", "processes": []}  # It went with the exchanger that died.
        self._links: list[_Link] = []
        self._given_up: set[int] = set()
        self._going, self._lives = False, 0
        self._watched, self._idle, self._stopping = now(), 0.0, 0.0
        with contextlib.ExitStack() as stack:
            try:
                self._ray = stack.enter_context(connection.joined(cluster))
            except InputError:  # The launcher did reach it.
                raise TrainingError(f"Ray's head at {cluster.address} no longer answers. {_RESUME}") from None
            self._group = self._ray.util.placement_group(**reserved)
            self._launcher = self._ray.remote(num_cpus=0, enable_task_events=False)(Node)
            self._leave = stack.pop_all().close

    def turn(self) -> bool:
        flags = self._arena.flags
        # A long gap means that this process was suspended, and says nothing about the nodes.
        elapsed, self._watched = min(now() - self._watched, 10 * _LONGEST_TURN), now()
        self._stopping += elapsed * flags[Flag.STOP]
        spent = not self._hub.steps_to_give()
        if flags[Flag.STOP] or spent:
            for link in [link for link in self._links if not link.account or not link.account.allowance]:
                self._end(link, "unused")
        else:
            self._fill_slots()
            self._await_nodes(elapsed)
        for link in list(self._links):
            self._tend(link, elapsed)
        self.done = bool(flags[Flag.ABORT] or (not self._links and (flags[Flag.STOP] or not self._hub.steps_to_give())))
        if not self.done:
            self._listen()
        return True

    def _fill_slots(self) -> None:
        """Ray moves the bundle of a lost node to another, as soon as there is one."""
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

        for slot in sorted(set(range(self._settings.nodes)) - {link.slot for link in self._links} - self._given_up):
            place = PlacementGroupSchedulingStrategy(self._group, slot)
            actor = self._launcher.options(scheduling_strategy=place).remote()
            self._links.append(_Link(slot, actor, actor.describe.remote()))

    def _await_nodes(self, elapsed: float) -> None:
        """All begin together, unless some take too long. A run with none fails."""
        ready = sum(link.ready for link in self._links)
        self._going = self._going or 0 < ready == len(self._links)
        self._idle = 0 if self._going and ready else self._idle + elapsed
        patience = self._faults.patience("the nodes", ready=self._going and not self._hub.accounts)
        if self._idle // _SLOW_START > max(0, self._idle - elapsed) // _SLOW_START:
            self._tell(
                f"Waiting for the cluster: {ready} of {self._settings.nodes} nodes are ready after {self._idle:.0f} s."
            )
        if self._idle > patience and ready:
            self._going = True
            self._note(f"Only {ready} of the {self._settings.nodes} nodes are ready. The run begins with those.")
        elif self._idle > patience or not self._links:
            raise TrainingError(f"No node is left to train on, or none has its cores free. {_RESUME}")

    def _tend(self, link: _Link, elapsed: float) -> None:
        stop = bool(self._arena.flags[Flag.STOP])
        if self._stopping > _STOP_GRACE:
            self._lose(link, Fault("stalled", f"had not stopped after {_STOP_GRACE:g} s."))
        elif link.call is not None:
            link.silent += elapsed * bool(link.account)
            if link.silent > (patience := self._faults.patience(f"node {link.slot}", link.ready)):
                self._lose(link, Fault("stalled", f"gave no answer for {patience:g} s."))
        elif stop or now() >= link.due or (self._going and link.ready and not link.record["exchanges"]):
            assert link.account
            news = self._hub.news(link.account) if self._going and link.ready else None
            self._call(link, link.actor.exchange, pickle.dumps((news, stop)))
            link.record["exchanges"] += news is not None
            account, soon = link.account, now() + _LONGEST_TURN
            ending = account.settled and account.allowance - account.steps <= 2 * account.pace
            link.due = min(self._next_due(link.slot), soon if ending else math.inf) if news else soon

    def _next_due(self, slot: int) -> float:
        """The nodes take turns, evenly spaced, so that each one's delta reaches the next at once."""
        every, offset = self._settings.exchange.every_seconds, slot / self._settings.nodes
        return (math.floor(now() / every - offset + 0.5) + 1 + offset) * every

    def _call(self, link: _Link, method: Any, message: bytes) -> None:
        link.call, link.silent = method.remote(message), 0.0
        link.record["bytes_received"] += len(message)

    def _listen(self) -> None:
        stop = self._arena.flags[Flag.STOP]
        soonest = min((0 if stop else link.due for link in self._links if link.call is None), default=math.inf)
        timeout = max(0.0, min(_LONGEST_TURN, soonest - now()))
        calls = {link.call: link for link in self._links if link.call is not None}
        if not calls:
            return time.sleep(timeout)
        for call in self._ray.wait(list(calls), timeout=max(timeout, 1e-3))[0]:  # It counts whole milliseconds.
            link, link.call = calls[call], None
            try:
                result = self._ray.get(call)
            except self._ray.exceptions.RayTaskError as error:
                raise TrainingError(f"Node {link.slot} failed:\n{error}") from None
            except self._ray.exceptions.RayError as error:
                self._lose(link, Fault("was killed", f"was lost: {connection.reason(error)}"))
            else:
                self._take(link, result) if link.account else self._start(link, result)

    def _start(self, link: _Link, description: Mapping[str, Any]) -> None:
        link.account, start = self._hub.join(link.slot)
        counts = dict.fromkeys(("env_steps", "exchanges", "bytes_sent", "bytes_received"), 0)
        link.record = {"node": link.slot, "state": "live", **description, **counts}
        link.record |= {"processes": [], "faults": {}, "resumes": self._arena.plan.earlier.resumes}
        self._records.append(link.record)
        self._lives += 1
        plan = member.plan_for(self._arena.plan, int(self._counters[Counter.RESTARTS]), self._lives, slot=link.slot)
        self._call(link, link.actor.start, cloudpickle.dumps((plan, start)))

    def _take(self, link: _Link, message: bytes) -> None:
        assert link.account
        answer: Answer = pickle.loads(message)
        link.record["bytes_sent"] += len(message)
        link.ready, link.memory, link.record["faults"] = answer.ready, answer.memory, answer.causes
        for text in answer.faults:
            logs.append_fault(self._folder, f"On node {link.slot}: {text}")
            self._tell(f"A process of node {link.slot} has failed. See {self._folder.faults.name}.")
        if answer.report:
            link.joined_at = min(link.joined_at, now())
            self._hub.take(link.account, answer.report)
            link.record["env_steps"] = link.account.steps
            self._arena.arrays["elsewhere"][Elsewhere.MEMORY] = sum(each.memory for each in self._links)
        if answer.processes is not None:
            link.record["processes"] = answer.processes
            write_json(self._folder.nodes, self._records)
        if answer.failure:
            raise TrainingError(f"On node {link.slot} ({link.record['host']}): {answer.failure}")
        if answer.report and answer.report.last:
            self._end(link, "finished")

    def _lose(self, link: _Link, fault: Fault) -> None:
        name = f"node {link.slot}"
        self._faults.note(name, fault, self._arena.seconds())
        if link.account:  # Until Ray knows that a node is dead, it places its successor there too.
            self._arena.workers[0, Counter.RESTARTS] += 1
            link.record["faults"]["node was lost."] = 1
            self._tell(f"Node {link.slot} was lost, with what it had not yet sent. See {self._folder.faults.name}.")
        if not self._faults.forgives(name, fault, max(0.0, now() - link.joined_at)):
            self._given_up.add(link.slot)
        self._end(link, "lost")

    def _end(self, link: _Link, state: str) -> None:
        self._links.remove(link)
        self._ray.kill(link.actor)
        if link.account:
            self._hub.leave(link.account)
            link.record |= {"state": state, "processes": []}
            write_json(self._folder.nodes, self._records)

    def _note(self, text: str) -> None:
        logs.append_fault(self._folder, text)
        self._tell(text)

    def _tell(self, text: str) -> None:
        if not self._quiet:
            say(text)

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            closing.callback(self._leave)
            for link in list(self._links):
                self._end(link, "stopped")

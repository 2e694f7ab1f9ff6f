"""A node's side of the exchange. It works on the arena while the workers do, with no lock."""

from __future__ import annotations

import dataclasses

import numpy as np

from hogwild.cluster import replay
from hogwild.cluster.messages import SUMMED, Arrays, Kinds, News, Report, Start
from hogwild.cluster.topology import Elsewhere, NodeTopology
from hogwild.config import layers
from hogwild.config.declarations import DIVIDED, keys_with
from hogwild.config.validation import validate
from hogwild.errors import InputError
from hogwild.runtime.plan.plan import Earlier, Plan
from hogwild.runtime.shared.arena import SCORES, Arena


def plan_for(whole: Plan, *identity: int, slot: int = 0) -> Plan:
    """One node's part of a run. The hub keeps the time, and gives out the steps."""
    plain, nodes = whole.settings.as_plain(), whole.settings.nodes
    shares = {key: layers.lookup(plain, key) // nodes for key in keys_with(type(whole.settings), DIVIDED)}
    try:
        values = layers.merge(plain, shares, {"nodes": 1, "seconds": None})
        settings = validate(type(whole.settings), values).with_offsets(whole.settings.column_offsets)
    except InputError as error:
        raise InputError(f"For each of the {nodes} nodes: {error}") from None
    earlier = Earlier(resumes=whole.earlier.resumes)
    make_env, topology = whole.for_worker(slot * settings.workers), NodeTopology(identity)
    return dataclasses.replace(
        whole, settings=settings, make_env=make_env, earlier=earlier, topology=topology, brought={}
    )


class Member:
    def __init__(self, arena: Arena, start: Start) -> None:
        """Begin from where the hub is, before any worker does."""
        blueprint = arena.plan.blueprint
        self._arena, self._kinds, self._reports = arena, Kinds.of(blueprint), list(blueprint.reports)
        self._scores = [arena.channel(SCORES, rank) for rank in range(len(arena.workers))]
        for name, array in start.learned.items():
            if name in self._kinds.pooled:
                self._kinds.pooled[name](array, arena.arrays[name][-1:])
            else:
                arena.arrays[name][:] = array
        replay.add(arena, start.replay)
        replay.mark_as_sent(arena)
        self._elsewhere = arena.arrays["elsewhere"].data
        self._elsewhere[Elsewhere.STEPS], self._elsewhere[Elsewhere.EPISODES] = start.progress
        self._base = {name: arena.arrays[name].copy() for name in self._kinds.merged}

    def exchange(self, news: News, last: bool = False) -> Report:
        """It is the `last` if the workers have ended."""
        arena, elsewhere = self._arena, self._elsewhere
        # In this order, so that no episode is of steps that are not counted, and no step of learning that is not sent.
        episodes = np.concatenate([channel.drain() for channel in self._scores])
        counters = arena.counters[:-1, SUMMED]
        deltas = {name: delta for name in self._base if (delta := self._merge(name, news)).any()}
        for name, row in news.pooled.items():
            arena.arrays[name][-1] = row

        episodes[:, 1] -= elsewhere[Elsewhere.STEPS]
        elsewhere[Elsewhere.STEPS], elsewhere[Elsewhere.EPISODES] = news.steps, news.episodes
        arena.arrays["mean_score"][0] = news.mean_score
        arena.arrays["solved_at"][0] = news.solved_at
        elsewhere[Elsewhere.ALLOWANCE] = news.allowance
        elsewhere[Elsewhere.SETTLED] = news.settled
        return Report(
            deltas,
            {name: arena.arrays[name][:-1].copy() for name in self._kinds.pooled},
            episodes,
            counters,
            arena.arrays["gauges"].copy(),
            self._tallies() if news.wants_tallies or last else {},
            {name: a.copy() for name, a in self._kinds.own(arena.learned()).items()} if news.wants_own or last else {},
            replay.unsent(arena) if news.wants_replay or last else {},
            last,
        )

    def _merge(self, name: str, news: News) -> np.ndarray:
        """Move to where the hub will be once it has this node's delta, and return that delta."""
        shared, base = self._arena.arrays[name], self._base[name]
        seen = shared.copy()
        delta: np.ndarray = news.share * (seen - base)
        self._base[name] = news.merged.get(name, base) + delta
        shared += self._base[name] - seen  # Added and not assigned, so that updates since the copy are kept.
        return delta

    def _tallies(self) -> Arrays:
        arena = self._arena
        tallies = {"staleness": arena.staleness()}
        for name in self._reports:
            tallies |= {f"reports/{name}/{key}": total for key, total in arena.report_totals(name).items()}
        return tallies

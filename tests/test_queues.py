"""Planning queues: every item is accounted for, none is torn, and the ratio holds."""

import collections
import json
import math
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SerialRun, make_arena

from hogwild.kernels import histograms, items, priority_tree, randomness
from hogwild.planning import accounts
from hogwild.roles import Ledger
from hogwild.runtime.plan import topology
from hogwild.runtime.shared.arena import Counter, Flag
from hogwild.runtime.shared.channels import Ring, Stack
from hogwild.runtime.worker.learners import Worker

OVERFLOWS = ["block", "drop-oldest", "drop-newest"]
TASKS = [{"env": "hogwild/DynaMaze-v0"}, {"env": "toy_envs:Corridor-v0"}]  # A table and a network.


def ledger_of(figures):
    return Ledger(*(figures[name] for name in Ledger._fields))


def metrics(path):
    return [json.loads(line) for line in (path / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("overflow", OVERFLOWS)
@given(capacity=st.integers(1, 9), moves=st.lists(st.integers(-12, 12), max_size=30))
def test_ring_behaves_as_a_bounded_list(overflow, capacity, moves):
    ring, waiting = Ring(np.zeros((capacity, 2)), np.zeros((2, 16), np.int64)), []
    counts, number = collections.Counter(), 0
    for move in moves:
        if move < 0:
            out = np.zeros((-move, 2))
            assert out[: ring.take(out), 1].tolist() == waiting[:-move]
            counts["consumed"] += len(waiting[:-move])
            del waiting[:-move]
        else:
            offered = min(move, capacity - len(waiting)) if overflow == "block" else move
            assert ring.offer_all(np.arange(number, number + move).repeat(2).reshape(-1, 2) * 1.0, overflow) == offered
            waiting, number = [*waiting, *range(number, number + offered)], number + move
            counts.update(produced=offered, dropped=max(0, len(waiting) - capacity))
            waiting = waiting[-capacity:] if overflow == "drop-oldest" else waiting[:capacity]
        assert ring.ledger() == ledger_of({**dict.fromkeys(Ledger._fields, 0), **counts, "remaining": len(waiting)})


@pytest.mark.parametrize("kind", [Ring, Stack])
def test_only_the_first_records_are_offered_and_never_more_than_there_are(kind):
    channel, records = kind(np.zeros((9, 1)), np.zeros((2, 16), np.int64)), np.arange(4.0)[:, None]
    assert channel.offer_first(records, 2, "drop-oldest") == 2 and sorted(channel.drain()[:, 0]) == [0, 1]
    with pytest.raises(ValueError, match="not so many"):
        channel.offer_first(records, 5, "block")


def send_numbered(arena, rank):
    """Offer records whose every column is their number, until told to stop, and note how many that was."""
    channel, number = arena.channel(accounts.QUEUE, rank), 0
    width, overflow = arena.plan.blueprint.queues[accounts.QUEUE].width, arena.plan.settings.planning.queue.overflow
    records = np.arange(7.0).repeat(width).reshape(7, width)
    while not arena.flags[Flag.STOP]:
        number += channel.offer_all(records + number, overflow)
    arena.array("offers")[rank, 0] = number


@pytest.mark.parametrize("overflow", OVERFLOWS)
def test_no_record_is_torn_doubled_or_uncounted_between_processes(start, overflow):
    # Wide records and a short ring, so that the writer often overwrites what the reader is copying.
    planning = {"queue": {"capacity": 8, "overflow": overflow}, "model": "replay", "memory": 1}
    arena = make_arena(algo="dyna-q", env="toy_envs:Wide-v0", workers=1, replay={"capacity": 64}, planning=planning)
    channel, sender = arena.channel(accounts.QUEUE, 0), start(send_numbered, arena, 0)
    out, taken = np.zeros((5, arena.plan.blueprint.queues[accounts.QUEUE].width)), []
    while not len(channel):
        time.sleep(0.01)
    until = time.monotonic() + 0.7
    while time.monotonic() < until:
        records = out[: channel.take(out)]
        assert (records == records[:, :1]).all()
        taken += records[:, 0].tolist()
    arena.flags[Flag.STOP] = 1
    sender.join()
    ledger, left, sent = channel.ledger(), channel.drain()[:, 0].tolist(), int(arena.array("offers")[0, 0])
    assert (np.diff(taken + left) > 0).all() and len(taken) > 8
    assert ledger == (sent, len(taken), sent - len(taken) - len(left), len(left))
    assert (ledger.dropped == 0) == (overflow == "block")


@pytest.mark.parametrize("overflow", OVERFLOWS)
@pytest.mark.parametrize(("task", "items_per_update"), [(TASKS[0], 1), (TASKS[1], 64)], ids=["table", "network"])
def test_ledger_balances_in_a_real_run(train, task, items_per_update, overflow):
    planning = {"planners": 2, "ratio": None, "queue": {"capacity": 30, "overflow": overflow}}
    result = train(algo="dyna-q", **task, workers=3, serial=False, steps=3000, planning=planning)
    summary, figures = result.summary, result.summary["planning"]
    ledger = ledger_of(figures)
    assert ledger.produced == items_per_update * summary["updates"] == sum(ledger[1:])
    assert ledger.consumed > 0 and ledger.remaining <= 30
    assert (ledger.dropped == 0) == (overflow == "block") == (figures["blocked_seconds"]["queue"] > 0)
    last = metrics(result.path)[-1]
    assert ledger_of(last["planning"]) == ledger and last["queues"]["planning"] == ledger.remaining


@pytest.mark.parametrize("task", TASKS, ids=["table", "network"])
@pytest.mark.parametrize(
    ("serial", "workers", "planning"),
    [
        (False, 3, {"ratio": 2.5}),
        (False, 1, {"ratio": 2, "planners": 3, "slack": 0}),
        (False, 3, {"ratio": 0.1, "planners": 2, "queue": {"capacity": 1, "overflow": "block"}}),
        (True, 2, {"ratio": 3, "queue": {"capacity": 2, "overflow": "drop-newest"}}),
        (True, 2, {"ratio": 0, "queue": {"capacity": 20, "overflow": "block"}}),
        (True, 2, {"ratio": 1.5, "mode": "inline", "queue": {"capacity": 20}}),
    ],
)
def test_ratio_is_met_exactly(train, task, serial, workers, planning):
    settings = {"serial": serial, "workers": workers, "planning": planning, "learning_starts": 900}
    summary = train(algo="dyna-q", **task, steps=1100, **settings).summary
    figures, least = summary["planning"], planning["ratio"] * summary["updates"]
    # Each planner rounds its own share up.
    assert least - 1e-6 <= figures["updates"] < least + max(workers, planning.get("planners", 1))
    assert figures["produced"] == figures["consumed"] + figures["dropped"] > 0 == figures["remaining"]
    assert figures["ratio"] == pytest.approx(figures["updates"] / summary["updates"])
    assert summary["updates"] == sum(summary["worker_updates"]) <= 1100
    assert all(share >= 0 for share in summary["time_split"].values())


@pytest.mark.parametrize("task", TASKS, ids=["table", "network"])
@pytest.mark.parametrize("workers", [1, 3])
def test_worker_runs_no_further_ahead_than_the_pooled_slack(task, workers):
    def stop():
        arena.flags[Flag.STOP] = 1

    arena = make_arena(algo="dyna-q", **task, workers=workers, learning_starts=0, planning={"ratio": 2, "slack": 6})
    Worker(arena, 0, pause=stop).turn()
    # It waits after the update that goes too far. Workers with tables keep half of their slack for items not yet sent.
    assert 3 * workers < arena.total(Counter.UPDATES) <= 6 * workers + 1


def test_planner_gets_as_long_as_it_takes_to_catch_up(train, monkeypatch):
    monkeypatch.setattr("hogwild.runtime.launch.supervisor.STOP_GRACE", 1.0)
    monkeypatch.setattr(topology.Topology, "stop_grace", 1.0)
    planning = {"ratio": 100_000, "slack": 1000}
    summary = train(algo="dyna-q", **TASKS[0], serial=False, steps=500, planning=planning).summary
    assert (summary["status"], summary["planning"]["updates"]) == ("finished", 50_000_000)


def test_budget_of_time_ends_a_debt_that_cannot_be_paid(train, monkeypatch):
    monkeypatch.setattr("hogwild.runtime.worker.roles._OVERTIME", 0.1)
    summary = train(algo="dyna-q", **TASKS[0], seconds=0.2, planning={"ratio": 1e12}).summary
    assert summary["status"] == "finished" and 0 < summary["planning"]["ratio"] < 1e12


def test_off_is_dqn_bit_for_bit():
    settings = {"env": "toy_envs:Corridor-v0", "steps": 2000}
    runs = (
        SerialRun(defaults="plain", **settings),
        SerialRun(defaults="plain", algo="dyna-q", planning={"mode": "off"}, **settings),
    )
    plain, off = (run.finish().arena.arrays["weights/q"] for run in runs)
    assert np.array_equal(plain, off) and not runs[1].helpers


@pytest.mark.parametrize("mode", ["queue", "inline"])
@pytest.mark.parametrize(("score", "ends"), [(8, True), (10, False)])
def test_planning_ends_once_the_mean_score_passes(train, mode, score, ends):
    planning = {"mode": mode, "until_score": score, "queue": {"overflow": "block", "capacity": 4}}
    settings = {"exploration": {"over": 500}, "gamma": 0, "target_score": None, "steps": 4000}
    summary = train(algo="dyna-q", env="toy_envs:Identity-v0", planning=planning, **settings).summary
    figures = summary["planning"]
    assert summary["updates"] == 4000 and figures["produced"] == sum(ledger_of(figures)[1:])
    if ends:
        assert 500 < figures["ended_at_steps"] < 2000
        assert figures["updates"] == pytest.approx(figures["ended_at_steps"], abs=100)
    else:
        assert (figures["ended_at_steps"], figures["updates"]) == (None, 4000)


def test_ages_count_the_updates_since_the_worker_learned(train):
    # In lockstep, an item is taken and first planned from at once. Its three uses are 0, 1 and 2 updates later.
    planning = {"slack": 0, "ratio": 3, "model": "replay", "memory": 1}
    figures = train(algo="dyna-q", env="toy_envs:Corridor-v0", steps=1500, planning=planning).summary["planning"]
    assert figures["wait"]["updates"] == {"median": 0, "p99": 0}
    assert figures["age"]["updates"] == {"median": 1, "p99": 2}
    assert 0 < figures["wait"]["seconds"]["median"] < figures["age"]["seconds"]["median"]


@given(st.lists(st.floats(1e-6, 1e9) | st.integers(0, 64), min_size=1, max_size=50))
def test_quantiles_of_ages_are_within_a_bin(values):
    ages, taken = np.zeros((2, histograms.BINS), np.int64), np.zeros((len(values), 9))
    taken[:, items.TIME] = np.negative(values)
    items.tally_ages(ages, taken, 0.0, 0)
    for share in (0.5, 0.99):
        true, found = sorted(values)[math.ceil(share * len(values)) - 1], histograms.quantile(ages[0], share)
        assert found == true if isinstance(true, int) else true / (1 + 1 / 32) <= found <= true


class Agenda:
    """A memory of five items, each known by its TD error."""

    def __init__(self, order):
        self.parts, self.count = (np.zeros((5, 9)), priority_tree.empty(5), priority_tree.ORDERS[order]), 0
        self.random_state = randomness.seeded(0)

    def add(self, *errors):
        priority_tree.remember(*self.parts, self.count, np.array(errors, float).repeat(9).reshape(-1, 9))
        self.count += len(errors)

    def recall(self, count):
        out = np.zeros((count, 9))
        priority_tree.recall(*self.parts, self.random_state, np.zeros(count, np.int64), out)
        return out[:, items.ERROR].tolist()


def test_fifo_plans_from_new_items_first_and_then_goes_round():
    memory = Agenda("fifo")
    memory.add(1, 2, 3)
    assert memory.recall(4) == [1, 2, 3, 1]
    memory.add(4, 5, 6)  # The last takes the place of the first.
    assert memory.recall(6) == [4, 5, 6, 2, 3, 4]


@pytest.mark.parametrize(("order", "shares"), [("uniform", [0.2] * 5), ("priority", [0.1, 0.4, 0, 0.2, 0.3])])
def test_items_are_drawn_in_the_right_proportions(order, shares):
    memory = Agenda(order)
    memory.add(99, 1, -4, 0, 2, 3)
    counts = collections.Counter(memory.recall(20_000))
    assert [counts[error] / 20_000 for error in (1, -4, 0, 2, 3)] == pytest.approx(shares, abs=0.015)

"""Dyna-Q (Sutton 1990): workers learn from real steps, and planners from a model that is fitted to them."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, cast

import numpy as np
from gymnasium.spaces import Box

from hogwild.algorithms.dqn import DQNAgent, QLearner
from hogwild.components.epsilon_greedy import EpsilonGreedy
from hogwild.components.q_network import action_count, q_blueprint
from hogwild.components.replaying import with_replay
from hogwild.errors import InputError
from hogwild.interfaces import (
    Actor,
    BatchAgent,
    Blueprint,
    Context,
    Floats,
    Frozen,
    Progress,
    Readout,
    Task,
    Transitions,
)
from hogwild.kernels import items, randomness, tables
from hogwild.kernels.cells import exceeds, take
from hogwild.kernels.jit import Ints
from hogwild.nets.optimizers import learning_rate
from hogwild.planning import accounts, buffer, deep, dynamics, freshness, plug_ins, relay, table_engines, tabular
from hogwild.planning.outbox import Outbox
from hogwild.planning.planner import Planner
from hogwild.planning.settings import NETWORK_MODELS, TABULAR_MODELS, DynaSettings, is_plug_in
from hogwild.planning.steps import TableLayout
from hogwild.planning.true_values import TrueValues
from hogwild.roles import Queue, Role, RoleBlueprint, RoleContext
from hogwild.tape import Tape, cell, recordable, when

_MOST_PAIRS = 1_000_000  # Of a state and an action, in a table.
_TREE_BYTES = 32  # For each entry of a planner's priority tree, at most.
_MOST_HELD = 64  # Of a table's items, before they are offered.
_MOST_UNTESTED = 32  # Of a network's transitions, before they are sent for the model to be tested on.
_MOVING_ORDERS = ("hill-climbing", "nearby", "predecessors")  # For a network, these move states by small amounts.
_make_deep_engine = functools.partial(deep.make_engine, QLearner)


@recordable
class NetworkAgent(DQNAgent):
    """DQN, which offers each batch that it has learned from to the planners."""

    def __init__(self, settings: DynaSettings, context: RoleContext) -> None:
        super().__init__(settings, context)
        layout = deep.layout_of(settings, context.task)
        self.outbox = Outbox(settings, context, _make_deep_engine)
        self.stamps = context.clock_cells, context.version("q"), self.outbox.steps
        self.items = np.zeros((settings.batch_size, layout.queued_width))
        self.offered = self.replay if self.outbox.fresh is None else deep.single_steps(settings, context)
        self.untested = np.zeros((min(freshness.CAPACITY, len(self.offered.rows)), layout.width))
        self.tested = cell(int(self.offered.added))  # How many transitions have been sent to be tested on.

    def advance(self, progress: Progress) -> None:
        super().advance(progress)
        self.outbox.advance(progress)

    def observe(self, step: Transitions) -> None:
        if self.offered is not self.replay:
            self.offered.extend(step)
        count = self.replay.extend(step)
        self.schedule.count(count)
        self.outbox.count_steps(count)

    def learn(self) -> None:
        super().learn()
        when(self.outbox.open, self.offer)

    def offer(self) -> None:
        outbox, rows, added = self.outbox, self.offered.rows, cast(int, self.offered.added)
        out = self.items, self.items.view(np.float32)
        newest = items.pack(rows, added, self.replay.chosen, self.learner.errors, *self.stamps, *out)
        if outbox.fresh is not None:
            count = items.pack_untested(rows, added, newest, self.tested, _MOST_UNTESTED, outbox.steps, self.untested)
            when(count, outbox.fresh.offer_first, self.untested, count, "drop-oldest")
        applied = exceeds(1, cast(int, self.learner.parameters.dropped))  # It is 1 unless it was dropped.
        outbox.send(self.items, len(self.items), applied)


@recordable
class TableAgent:
    """One-step Q-learning on the shared table. It offers each transition once, so that a model's counts are true."""

    def __init__(self, settings: DynaSettings, context: RoleContext) -> None:
        planning = settings.planning
        self.settings, self.context = settings, context
        self.rules = tabular.rules(settings, context.task)
        self.policy = tabular.TablePolicy(context.array("q"), context.task, settings.exploration.start)
        self.random_state = randomness.seeded(context.seed("exploration"))
        # A step is so cheap that items are offered several at a time, as far as the ratio and the queue allow.
        most = min(_MOST_HELD, settings.lane_capacity // 2, planning.slack // 2 if planning.ratio else _MOST_HELD)
        self.most_held = 0 if planning.mode == "inline" or planning.lags_by_steps else most
        self.items, self.held = np.zeros((self.most_held + settings.envs_per_worker, tabular.WIDTH)), cell(0)
        self.outbox = Outbox(settings, context, table_engines.make_engine, self.most_held)
        table = context.array("q"), context.array("version"), self.rules, self.policy.parts
        clock = context.clock_cells if settings.planners else np.zeros(0)
        self.arguments = *table, self.items, self.held, self.most_held, clock, self.outbox.steps
        self.true_values = TrueValues(settings, context)
        # What is held at the end of a turn is offered outside the worker's tape, so it has one of its own.
        self.offer_rest = Tape(lambda: when(self.held, self.offer))
        context.on_finish(self.offer_rest)

    def advance(self, progress: Progress) -> None:
        used = self.context.budget_used()
        self.policy.epsilon[()] = rate = self.settings.exploration.rate(progress, self.context.rank, used)
        self.rules[tables.ALPHA] = learning_rate(self.settings.optimizer, progress.steps, used)
        self.context.record("exploration", rate)
        if self.held:
            self.offer_rest()
        self.outbox.advance(progress)

    def act(self, observation: Floats, out: Ints) -> None:
        self.policy.sample_actions(observation, self.random_state, out)

    def observe(self, step: Transitions) -> None:
        if self.policy.masked:
            self.policy.mark_allowed(step)
        count, loss, is_full = tables.learn(
            *self.arguments,
            step.observation,
            step.action,
            step.reward,
            step.next_observation,
            step.terminated,
            step.valid,
        )
        self.outbox.count_steps(count)
        self.true_values.advance(self.outbox.steps)
        self.context.count_update(count)
        when(count, self.context.record, "loss", loss)
        when(is_full, self.offer)

    def offer(self) -> None:
        when(self.outbox.open, self._send, take(self.held))

    def _send(self, count: int) -> None:
        if self.outbox.fresh is not None:
            self.outbox.fresh.offer_first(self.items, count, "drop-oldest")
        self.outbox.send(self.items, count, count)

    def end_episode(self, number: int) -> None:
        pass


def _table_states(settings: DynaSettings, task: Task) -> int | None:
    """How many states the Q-table has, or None if the run learns a Q-network."""
    states, model, wanted = tabular.state_count(task), settings.planning.model, settings.planning.tabular
    fits = states is not None and states * action_count(settings, task) <= _MOST_PAIRS
    if (wanted or model in TABULAR_MODELS) and not fits:
        name = "planning.tabular" if wanted else f"planning.model={model}"
        problem = "discrete observations" if states is None else f"at most {_MOST_PAIRS:,} state-action pairs"
        raise InputError(
            f"{name} needs {problem}, but {task.name} has {task.observation_space}. "
            "Learn a Q-network, with the model network, ensemble or replay."
        )
    return states if fits and model not in NETWORK_MODELS and wanted is not False else None


def _check_bonus(settings: DynaSettings, model: str) -> None:
    if settings.planning.bonus and model != "replay":
        raise InputError(
            f"planning.bonus is {settings.planning.bonus:g}, perhaps from a preset. That is Dyna-Q+, which needs the "
            "model table or counts, and the order fifo, uniform or priority. Set planning.bonus to 0 for plain Dyna-Q, "
            "in whatever you compare this run with too. An ensemble has planning.ensemble.bonus."
        )


def _check_table(settings: DynaSettings, task: Task, model: str) -> None:
    planning = settings.planning
    if planning.mode == "off" or model == "replay" or table_engines.is_compiled(model, planning.order):
        return
    if planning.order == "predecessors":
        raise InputError(
            f"planning.order=predecessors needs a model that lists what leads to a state, and {model} does not. "
            "Use the order priority, or set planning.model to table or counts."
        )
    if planning.order in _MOVING_ORDERS:
        raise InputError(f"planning.order={planning.order} is not for a Q-table's states. Use on-policy or uniform.")
    if task.mask_size:
        raise InputError(
            "With action_masks, a Q-table plans only with the model table, counts or replay, in the order fifo, "
            "uniform, priority or predecessors. Choose those, or set planning.tabular to false."
        )
    _check_bonus(settings, model)


def _check_network(settings: DynaSettings, task: Task, model: str) -> None:
    planning = settings.planning
    if planning.mode == "off":
        return
    if planning.order in _MOVING_ORDERS and (task.mask_size or not isinstance(task.observation_space, Box)):
        has = "action masks" if task.mask_size else task.observation_space
        raise InputError(
            f"For a Q-network, planning.order={planning.order} moves states by small amounts, so it needs Box "
            f"observations and no action masks, but {task.name} has {has}. Use the order on-policy or priority."
        )
    _check_bonus(settings, model)


def _table_blueprint(settings: DynaSettings, task: Task, states: int) -> Blueprint:
    if settings.optimizer.lr > 1:
        raise InputError(f"optimizer.lr is a Q-table's step size, so it cannot be {settings.optimizer.lr}: at most 1.")
    if settings.replay.prioritized:
        raise InputError("replay.prioritized is not for a Q-table, which replays nothing. Use planning.order=priority.")
    model = "counts" if settings.planning.model == "auto" else settings.planning.model
    _check_table(settings, task, model)
    defaults: dict[str, Any] = {"planning.model": model, "optimizer": {"name": "sgd", "lr": 0.1}}
    if model in TABULAR_MODELS:
        pairs = states * action_count(settings, task)
        defaults["planning.memory"] = pairs if model == "table" else min(pairs * (states + 1), max(8 * pairs, 32_768))
    arrays = tabular.arrays(settings, task, states) | relay.arrays(settings)
    return Blueprint(
        {},
        policy=("q",),
        gauges=("loss", "exploration"),
        arrays=arrays,
        defaults=defaults,
        kernels=("items", "priority_tree", "tables", "broadcast", "rollouts"),
        readout=Readout("table"),
    )


def _network_blueprint(settings: DynaSettings, task: Task) -> Blueprint:
    model = "network" if settings.planning.model == "auto" else settings.planning.model
    _check_network(settings, task, model)
    has_model = model != "replay" and settings.planners > 0
    plain = with_replay(q_blueprint(settings, task), settings, task, further=(deep.SINGLE_STEPS,) * has_model)
    kernels = (*(plain.kernels or ()), "items", "priority_tree", "moments", "dynamics", "rollouts")
    plain = dataclasses.replace(plain, defaults={"planning.model": model}, kernels=kernels)
    if not has_model:
        return plain
    learned = model in NETWORK_MODELS
    return dataclasses.replace(
        plain,
        blocks={**plain.blocks, **(dynamics.blocks(settings, task) if learned else {})},
        arrays={**plain.arrays, **(dynamics.arrays(settings, task) if learned else {}), **deep.arrays(settings)},
    )


class DynaQ:
    settings_class = DynaSettings

    def blueprint(self, settings: DynaSettings, task: Task) -> RoleBlueprint:
        planning, states = settings.planning, _table_states(settings, task)
        base = _table_blueprint(settings, task, states) if states else _network_blueprint(settings, task)
        make_engine = table_engines.make_engine if states else _make_deep_engine
        layout = TableLayout(task) if states else deep.layout_of(settings, task)
        width, queued = layout.width, layout.queued_width

        def make_planner(context: RoleContext) -> Planner:
            return Planner(settings, context, make_engine(settings, context))

        planners = Role(planning.planners, make_planner, finishes=planning.ratio is not None)
        if not states and base.defaults["planning.model"] != "replay":  # Imagined rollouts, and a shuffled copy.
            imagined = 2 * settings.planners * settings.batch_size * planning.rollout
            size = base.private_bytes + imagined * 8 * items.width(task.observation_size)
            base = dataclasses.replace(base, private_bytes=size)
        stacks = planning.queue.order == "newest-first"
        queues = {accounts.QUEUE: Queue(queued, settings.lane_capacity, settings.lanes, newest_first=stacks)}
        if settings.planners and planning.model != "replay":
            queues[accounts.FRESH] = freshness.queue(settings, width)
        rows = table_engines.STARTS if states else settings.batch_size
        try_out = functools.partial(plug_ins.try_out, planning, task, action_count(settings, task), rows)
        has_plug_in = is_plug_in(planning.model) or is_plug_in(planning.order)
        delayed = planning.delay * (1 if states else settings.batch_size // settings.update_every + 1)
        compiled = states and table_engines.is_compiled(base.defaults["planning.model"], planning.order)
        memory = buffer.arrays(settings, width) if settings.planners and not compiled else {}
        entries = states * action_count(settings, task) if states and compiled else planning.memory
        return RoleBlueprint.extending(
            base,
            kernels=(*(base.kernels or ()), *["stacks"] * stacks),
            simulates="planning.model=oracle" if settings.planners and planning.model == "oracle" else None,
            check=try_out if settings.planners and has_plug_in else None,
            out_of_step=None if planning.mode == "off" else "unless planning.mode is off",
            roles={"planner": planners} if planning.mode == "queue" else {},
            queues=queues,
            arrays={**base.arrays, **accounts.arrays(settings), **memory},
            reports={"planning": accounts.PlanningReport(settings, tabular=bool(states))},
            private_bytes=base.private_bytes + settings.planners * entries * _TREE_BYTES + delayed * 8 * (queued + 4),
        )

    def agent(self, settings: DynaSettings, context: Context) -> BatchAgent:
        if _table_states(settings, context.task):
            return TableAgent(settings, cast(RoleContext, context))
        return NetworkAgent(settings, cast(RoleContext, context)) if settings.planners else DQNAgent(settings, context)

    def actor(self, settings: DynaSettings, task: Task, networks: Frozen) -> Actor:
        if _table_states(settings, task):
            return tabular.TablePolicy(networks.arrays["q"], task, min(settings.exploration.end))
        return EpsilonGreedy(settings, task, networks)

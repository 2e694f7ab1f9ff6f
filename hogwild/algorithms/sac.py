"""Soft actor-critic, with its temperature tuned toward a target entropy (Haarnoja et al. 2018).

With `quantiles` it is TQC (Kuznetsov et al. 2020).
"""

from __future__ import annotations

import dataclasses
import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hogwild.components.critics import Critics, TruncatedCritics
from hogwild.components.held_actions import HeldActions, HeldActionSettings
from hogwild.components.off_policy import (
    OffPolicyAgent,
    OffPolicySettings,
    bounded_box,
    off_policy_blueprint,
)
from hogwild.components.policies import BatchPolicy, Bounds
from hogwild.components.quantiles import QuantileCount, quantile_regression
from hogwild.config.declarations import POLICY_SHAPE, TIMED, Needs, when_on
from hogwild.config.settings import Positive, Real, Section
from hogwild.interfaces import (
    Block,
    Blueprint,
    Context,
    Doubles,
    Floats,
    Frozen,
    Network,
    NetworkSpec,
    Progress,
    Task,
    Transitions,
)
from hogwild.kernels import randomness
from hogwild.kernels.critics import add_entropy, temperature_gradient, temperature_of
from hogwild.kernels.squashing import fill_normal, squashed_gaussian, squashed_gaussian_gradient
from hogwild.tape import recordable, unless, when

_ONE_NUMBER = NetworkSpec(0, (), 1, "relu")  # With no inputs, a network is its bias.
_MOST_ROWS, _REPLAY_BYTES = 300_000, 10**9  # What replay grows to on a large task.
_UNTUNED = Needs(
    "the run is new, or temperature.tune is false", lambda run: not (run.resumed and run.settings.temperature.tune)
)


class TemperatureSettings(Section):
    initial: Annotated[Positive, _UNTUNED] = 0.2
    """The entropy begins with this weight, in units of scaled reward."""
    tune: bool = True
    """The temperature is tuned to meet the target entropy."""
    lr: Annotated[Positive | None, when_on("temperature.tune")] = None
    """The temperature's logarithm has this learning rate, if not `optimizer.lr`."""
    target_entropy: Annotated[Real | None, when_on("temperature.tune")] = None
    """Tuning aims at this entropy, or if null at minus the action's dimensions."""


class SACSettings(OffPolicySettings):
    temperature: TemperatureSettings = Field(default_factory=TemperatureSettings)
    held_actions: HeldActionSettings = Field(default_factory=HeldActionSettings)
    quantiles: Annotated[QuantileCount | None, POLICY_SHAPE, TIMED] = None
    """The network learns this many [quantiles](algorithms.md#quantiles) of the return, and not only its mean."""
    dropped_quantiles: Annotated[Real, Field(ge=0, lt=1), when_on("quantiles")] = 0.08
    """Targets leave out this share of the highest quantiles, rounded up."""

    def general_defaults(self, continuous: bool) -> dict[str, Any]:
        return {"temperature.initial": 0.02, "temperature.lr": 0.003, "held_actions.share": 0.5}

    def large_task_defaults(self, features: int, has_large_budget: bool) -> dict[str, Any]:
        """With a large budget it is TQC, with wide critics and a narrow actor that is cheap to act with."""
        steady = {"held_actions.share": 0.0}  # They throw a robot on its back, where it then learns to crawl.
        if not has_large_budget:
            return steady
        widths = {"network.hidden": [128, 128], "critic_hidden": [256, 256]}
        target = {"target.tau": 0.01, "target.every": 2}
        updates = {"batch_size": 128, "update_every": 4, "policy_delay": 2, "n_step": 2, "learning_starts": 5000}
        rows = min(max(_REPLAY_BYTES // (8 * features), self.replay.capacity), _MOST_ROWS)
        return (
            ({} if "hidden" in self.network.model_fields_set else widths)  # The user's widths are for the critics too.
            | ({} if "target" in self.model_fields_set else target)
            | {"quantiles": 16, "network.layer_norm": True, "precision": "auto", "replay.capacity": rows}
            | steady
            | updates
            | self.falling_rate()
        )


class SquashedGaussianActor(BatchPolicy):
    learns_its_randomness = True

    def __init__(self, settings: SACSettings, task: Task, network: Network) -> None:
        super().__init__(task)
        self._network, self._bounds = network, Bounds(bounded_box(settings, task))

    def best_actions(self, observation: Floats, out: Doubles) -> None:
        self._bounds.scale(np.tanh(self._network.infer(observation)), out)

    def sample_actions(self, observation: Floats, random_state: randomness.State, out: Doubles) -> None:
        draws = Draws(np.zeros(out.shape, np.float32), random_state)
        draws.sample(self._network.infer(observation))
        self._bounds.scale(draws.action, out)


class Draws:
    """Actions from the squashed Gaussian, with the noise that made them and their log π."""

    def __init__(self, action: Floats, random_state: randomness.State) -> None:
        self.action, self.noise, self.log_probs = action, np.zeros_like(action), np.zeros(len(action), np.float32)
        self.work, self._random_state = np.zeros((2, action.size), np.float32), random_state

    def sample(self, outputs: Floats) -> float:
        """Draw anew, and return the entropy that the draws suggest."""
        fill_normal(self._random_state, self.noise)
        return squashed_gaussian(outputs, self.noise, self.work, self.action, self.log_probs)


@recordable
class SACAgent(OffPolicyAgent):
    def __init__(self, settings: SACSettings, context: Context) -> None:
        self.settings, self.bounds = settings, Bounds(bounded_box(settings, context.task))
        size, wanted = self.bounds.size, settings.temperature.target_entropy
        super().__init__(settings, context, size, settings.critics)
        self.target_entropy = -size if wanted is None else wanted
        self.actor, self.log_temperature = self.parameters.network, context.parameters("log_temperature")
        self.acting = Draws(self.action, self.random_state)
        self.held = HeldActions(settings.held_actions, context, self.action)
        self.draws = Draws(np.zeros((settings.batch_size, size), np.float32), self.random_state)
        self.doutputs = np.zeros((settings.batch_size, 2 * size), np.float32)

    def make_critics(self, settings: OffPolicySettings, size: int) -> Critics:
        if not (count := self.settings.quantiles):
            return super().make_critics(settings, size)
        truncation = count, self.settings.dropped_quantiles, quantile_regression(settings, count)
        return TruncatedCritics(self.context, settings.critics, size, self.replay.weights, *truncation)

    @property
    def temperature(self) -> float:
        settings = self.settings.temperature
        return temperature_of(self.log_temperature.shared) if settings.tune else settings.initial

    def advance(self, progress: Progress) -> None:
        self.held.advance(progress, self.warm_up.steps_left > 0)
        super().advance(progress)

    def act(self, observation: Floats, out: Doubles) -> None:
        unless(self.warm_up.draw(self.action), lambda: self.acting.sample(self.actor.infer(observation)))
        self.held.take_over()
        self.bounds.scale(self.action, out)

    def observe(self, step: Transitions) -> None:
        self.held.observe(step)
        super().observe(step)

    def learn(self) -> None:
        batch = self.sample()
        with self.exclusive:
            self.parameters.pull()
            number = self.critics.fit(batch, self.next_values(batch.next_observation))
            when(self.actor_is_due(), self.improve, batch.observation)
            self.target_updater.after_update(number)
        self.update_priorities()

    def next_values(self, observation: Floats) -> Floats:
        """The soft value, min Q′(s, a) − α log π(a | s), or its quantiles, for an action drawn from the policy."""
        self.draws.sample(self.actor.forward(observation))
        values = self.critics.target_values(self.critics.pair(observation, self.draws.action))
        add_entropy(values, self.temperature, self.draws.log_probs)
        return values

    def improve(self, observation: Floats) -> None:
        """Step the actor down α log π − min Q, and the temperature toward the target entropy."""
        self.log_temperature.pull()
        outputs, temperature, draws = self.actor.forward(observation), self.temperature, self.draws
        entropy = draws.sample(outputs)
        slope = self.critics.slope(observation, draws.action, of_lower=True)
        squashed_gaussian_gradient(outputs, draws.work, draws.action, slope, temperature, self.doutputs)
        if self.anchor:  # The deviations stay free, or the temperature would run away in pursuit of its target.
            self.anchor.pull_actions(observation, outputs[:, : self.bounds.size], self.doutputs)
        self.actor.backward(self.doutputs)
        self.parameters.apply(self.actor.gradient)
        if self.settings.temperature.tune:
            temperature_gradient(entropy, self.target_entropy, self.log_temperature.network.gradient)
            self.log_temperature.apply(self.log_temperature.network.gradient)
        self.context.record("entropy", entropy)
        self.context.record("temperature", temperature)


class SAC:
    settings_class = SACSettings

    def blueprint(self, settings: SACSettings, task: Task) -> Blueprint:
        size, temperature = bounded_box(settings, task).low.size, settings.temperature
        plain = off_policy_blueprint(settings, task, size, 2 * size, ("entropy", "temperature"), settings.quantiles)
        optimizer = settings.optimizer.model_copy(update={"lr": temperature.lr or settings.optimizer.lr})
        block = Block(_ONE_NUMBER, optimizer, counted=False, fill=math.log(temperature.initial))
        blocks = {**plain.blocks, "log_temperature": block}
        return dataclasses.replace(plain, blocks=blocks, bfloat16_batch=settings.batch_size)

    def agent(self, settings: SACSettings, context: Context) -> SACAgent:
        return SACAgent(settings, context)

    def actor(self, settings: SACSettings, task: Task, networks: Frozen) -> SquashedGaussianActor:
        return SquashedGaussianActor(settings, task, networks["actor"])

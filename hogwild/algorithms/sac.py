"""Soft actor-critic, with its temperature tuned toward a target entropy (Haarnoja et al. 2018).

With `quantiles` it is TQC (Kuznetsov et al. 2020).
"""

from __future__ import annotations

import dataclasses
import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hogwild.components.off_policy import (
    Critics,
    OffPolicyLearner,
    OffPolicySettings,
    WarmUp,
    bounded_box,
    off_policy_blueprint,
)
from hogwild.components.policies import BatchPolicy, Bounds
from hogwild.components.quantiles import QuantileCount
from hogwild.components.replaying import UpdateSchedule
from hogwild.components.truncated_critics import TruncatedCritics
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
from hogwild.kernels.critics import add_entropy
from hogwild.kernels.squashing import fill_normal, squashed_gaussian, squashed_gaussian_gradient

_ONE_NUMBER = NetworkSpec(0, (), 1, "relu")  # With no inputs, a network is its bias.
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
    quantiles: Annotated[QuantileCount | None, POLICY_SHAPE, TIMED] = None
    """The network learns this many [quantiles](algorithms.md#quantiles) of the return, and not only its mean."""
    dropped_quantiles: Annotated[Real, Field(ge=0, lt=1), when_on("quantiles")] = 0.08
    """Targets leave out this share of the highest quantiles, rounded up."""

    def general_defaults(self, continuous: bool) -> dict[str, Any]:
        return {"temperature.initial": 0.02, "temperature.lr": 0.003}


class SquashedGaussianActor(BatchPolicy):
    learns_its_randomness = True

    def __init__(self, settings: SACSettings, task: Task, network: Network) -> None:
        super().__init__(task)
        self._network, self._bounds = network, Bounds(bounded_box(settings, task))

    def best_actions(self, observation: Floats, out: Doubles) -> None:
        self._bounds.scale(np.tanh(self._network.infer(observation)), out)

    def sample_actions(self, observation: Floats, random_state: randomness.State, out: Doubles) -> None:
        noise, action = np.zeros((2, *out.shape), np.float32)
        fill_normal(random_state, noise)
        squashed_gaussian(self._network.infer(observation), noise, action, np.zeros(len(out), np.float32))
        self._bounds.scale(action, out)


class Draws:
    """Actions from the squashed Gaussian for so many rows, with the noise that made them and their log π."""

    def __init__(self, rows: int, size: int) -> None:
        self.noise, self.action = np.zeros((2, rows, size), np.float32)
        self.log_probs = np.zeros(rows, np.float32)

    def sample(self, outputs: Floats, random_state: randomness.State) -> float:
        """Draw anew, and return the entropy that the draws suggest."""
        fill_normal(random_state, self.noise)
        return -squashed_gaussian(outputs, self.noise, self.action, self.log_probs)


class SACAgent(OffPolicyLearner):
    def __init__(self, settings: SACSettings, context: Context) -> None:
        self.settings = settings
        self.bounds = Bounds(bounded_box(settings, context.task))
        size, wanted = self.bounds.size, settings.temperature.target_entropy
        self.target_entropy = -size if wanted is None else wanted
        critics = (
            TruncatedCritics(settings, context, size, settings.quantiles, settings.dropped_quantiles)
            if settings.quantiles
            else Critics(settings, context, size)
        )
        super().__init__(settings, context, critics, size, settings.critics)
        self.actor, self.log_temperature = self.parameters.network, context.parameters("log_temperature")
        self.schedule = UpdateSchedule(settings, context, self.replay, settings.gradient_steps)
        self.warm_up = WarmUp(settings, context)
        self.acting, self.learning = Draws(settings.envs_per_worker, size), Draws(settings.batch_size, size)
        self.doutputs = np.zeros((settings.batch_size, 2 * size), np.float32)

    @property
    def temperature(self) -> float:
        settings = self.settings.temperature
        return math.exp(self.log_temperature.shared.item()) if settings.tune else settings.initial

    def advance(self, progress: Progress) -> None:
        self.replay.advance(progress.steps, self.context.budget_used())
        self.replay.commit()

    def act(self, observation: Floats, out: Doubles) -> None:
        if not self.warm_up.draw(self.acting.action):
            self.acting.sample(self.actor.infer(observation), self.random_state)
        self.bounds.scale(self.acting.action, out)

    def observe(self, step: Transitions) -> None:
        self.schedule.count(self.replay.extend(step, self.acting.action))

    def updates_due(self) -> int:
        return self.schedule.updates_due()

    def bootstrap(self, observation: Floats) -> Floats:
        """The soft value, min Q′(s, a) − α log π(a | s), or its quantiles, for an action drawn from the policy."""
        self.learning.sample(self.actor.forward(observation), self.random_state)
        values = self.critics.target_values(self.critics.pair(observation, self.learning.action))
        add_entropy(values, self.temperature, self.learning.log_probs)
        return values

    def improve(self, observation: Floats) -> None:
        """Step the actor down α log π − min Q, and the temperature toward the target entropy."""
        self.log_temperature.pull()
        outputs, temperature, draws = self.actor.forward(observation), self.temperature, self.learning
        entropy = draws.sample(outputs, self.random_state)
        slope = self.critics.slope(observation, draws.action, of_lower=True)
        squashed_gaussian_gradient(outputs, draws.noise, draws.action, slope, temperature, self.doutputs)
        if self.anchor:  # The deviations stay free, or the temperature would run away in pursuit of its target.
            self.anchor.pull_outputs(observation, outputs[:, : self.bounds.size], self.doutputs, squashed=True)
        self.actor.backward(self.doutputs)
        self.parameters.apply(self.actor.gradient)
        if self.settings.temperature.tune:  # Its loss is log(temperature) × (entropy − target).
            gradient = self.log_temperature.network.gradient
            gradient[0] = entropy - self.target_entropy
            self.log_temperature.apply(gradient)
        self.context.record("entropy", entropy)
        self.context.record("temperature", temperature)

    def end_episode(self, number: int) -> None:
        self.target_updater.move("episodes", number)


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

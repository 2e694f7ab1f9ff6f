"""REINFORCE (Williams 1992), written outside the package. Run this file, or from its folder:

hogwild --algo custom_algorithm:Reinforce --env CartPole-v1 --set entropy_bonus=0.02

It gets lock-free workers, both back ends, evaluation, checkpoints, resuming, sweeps and export.
"""

import random

import gymnasium as gym
import numpy as np

import hogwild
from hogwild.config.settings import NonNegative, Settings
from hogwild.interfaces import Block, Blueprint, Readout


class ReinforceSettings(Settings):
    """Each field that is added becomes a key for --set and for config files."""

    honours_masks = False

    entropy_bonus: NonNegative = 0.01


def softmax(logits):
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


class Actor:
    """A policy. It gets flat float32 observations, and its actions count from 0."""

    def __init__(self, network):
        self.network = network

    def best(self, observation):
        return int(self.network.predict(observation).argmax())

    def sample(self, observation, rng):
        chances = softmax(self.network.predict(observation)).tolist()
        return rng.choices(range(len(chances)), chances)[0]


class Agent:
    """One worker's share: it plays an episode with a private copy of the weights, and then steps the shared ones."""

    def __init__(self, settings, context):
        self.settings, self.context = settings, context
        self.parameters = context.parameters("policy")
        self.exclusive = context.exclusive(self.parameters)  # Does nothing unless sync is locked.
        self.actor, self.rng = Actor(self.parameters.network), random.Random(context.seed("actions"))
        self.steps = []

    def advance(self, progress):
        """Schedules would follow progress.steps here."""

    def act(self, observation):
        return self.actor.sample(observation, self.rng)

    def observe(self, observation, action, reward, next_observation, terminated, truncated):
        self.steps.append((observation, action, reward))
        if terminated or truncated:
            with self.exclusive:
                self.learn(*map(np.array, zip(*self.steps, strict=True)))
            self.steps.clear()
            self.parameters.pull()

    def learn(self, observations, actions, returns):
        for step in reversed(range(len(returns) - 1)):
            returns[step] += self.settings.gamma * returns[step + 1]
        advantages = (returns - returns.mean()) / (returns.std() + 1e-8)

        network = self.parameters.network
        chances = softmax(network.forward(observations))
        surprises = -np.log(chances + 1e-12)
        entropy = (chances * surprises).sum(axis=1, keepdims=True)
        # The gradient, with respect to the logits, of −advantage × log π(action) − entropy_bonus × entropy.
        slope = (chances - np.eye(chances.shape[1])[actions]) * advantages[:, None]
        slope -= self.settings.entropy_bonus * chances * (surprises - entropy)
        network.backward((slope / len(actions)).astype(np.float32))
        self.parameters.apply(network.gradient)
        self.context.record("entropy", float(entropy.mean()))

    def end_episode(self, number):
        """Nothing here goes by the run's count of episodes."""


class Reinforce:
    settings_class = ReinforceSettings

    def blueprint(self, settings, task):
        """What the runtime is to put in shared memory."""
        if not isinstance(task.action_space, gym.spaces.Discrete) or settings.envs_per_worker > 1:
            raise hogwild.InputError("Reinforce needs discrete actions, and one environment for each worker.")
        return Blueprint(
            blocks={"policy": Block(task.network(settings, int(task.action_space.n)), settings.optimizer)},
            policy=("policy",),
            gauges=("entropy",),
            kernels=("perceptron",),
            out_of_step="since each learns when its own episode ends",
            readout=Readout("highest"),
        )

    def agent(self, settings, context):
        return Agent(settings, context)

    def actor(self, settings, task, networks):
        return Actor(networks["policy"])


if __name__ == "__main__":
    result = hogwild.train(algo="custom_algorithm:Reinforce", env="CartPole-v1")
    print(f"{result.summary['status']}, with a score of {result.summary['eval_score']:.1f}")

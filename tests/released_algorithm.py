"""An outside algorithm, which takes one transition at a time. The fixtures have what it did at commit 424156c.

It is Q-learning with replay. It also learns from the latest arrays that it was given, which it keeps without a copy.
"""

import collections
import random

import numpy as np
from support import add_one

from hogwild.buffers.uniform import UniformReplay
from hogwild.config.settings import Settings
from hogwild.interfaces import Block, Blueprint, Readout

BATCH = 8


class Actor:
    def __init__(self, network):
        self.network = network

    def best(self, observation):
        return int(self.network.predict(observation).argmax())

    def sample(self, observation, rng):
        return rng.randrange(3) if rng.random() < 0.5 else self.best(observation)


class Agent:
    def __init__(self, settings, context):
        self.context = context
        self.parameters = context.parameters("q")
        self.target = context.target("target")
        self.actor = Actor(self.parameters.network)
        self.rng = random.Random(context.seed("actions"))
        size, envs = context.task.observation_size, settings.envs_per_worker
        self.replay = UniformReplay(90, size, BATCH, settings.gamma, 3, context.seed("replay"), envs)
        self.kept = collections.deque(maxlen=BATCH)
        self.expected = collections.deque([None] * envs)  # What each environment must show next, in their order.
        self.acted = None
        self.steps = 0

    def advance(self, progress):
        pass

    def act(self, observation):
        assert self.acted is None, "Each act is followed by its observe."
        expected = self.expected.popleft()
        assert expected is None or np.array_equal(observation, expected), "The environments take turns."
        self.acted = self.actor.sample(observation, self.rng)
        return self.acted

    def observe(self, observation, action, reward, next_observation, terminated, truncated):
        assert action == self.acted
        self.acted = None
        self.expected.append(None if terminated or truncated else next_observation.copy())
        add_one(
            self.replay,
            self.steps % len(self.expected),
            observation,
            action,
            reward,
            next_observation,
            terminated,
            truncated,
        )
        self.kept.append((observation, action, reward, next_observation, 0.5 * (not terminated)))
        self.steps += 1
        if len(self.replay) >= BATCH and self.steps % 4 == 0:
            assert not self.context.should_stop() and not self.context.pause_requested()
            self.replay.update_priorities(self.learn(*self.replay.sample()))
            self.learn(*map(np.array, zip(*self.kept, strict=True)))

    def learn(self, observation, action, reward, next_observation, discount):
        self.parameters.pull()
        network = self.parameters.network
        targets = reward + discount * self.target.network.forward(next_observation).max(axis=1)
        values = network.forward(observation)
        errors = (values[np.arange(BATCH), action] - targets).astype(np.float32)
        slope = np.zeros_like(values)
        slope[np.arange(BATCH), action] = errors / BATCH
        network.backward(slope)
        self.parameters.apply(network.gradient)
        self.target.polyak_update(self.parameters, tau=0.1)
        return errors

    def end_episode(self, number):
        pass


class Keeper:
    settings_class = Settings

    def blueprint(self, settings, task):
        shape = task.network(settings, outputs=int(task.action_space.n))
        return Blueprint(
            blocks={"q": Block(shape=shape, optimizer=settings.optimizer), "target": Block(shape, copy_of="q")},
            policy=("q",),
            kernels=("perceptron", "transitions"),
            readout=Readout("highest"),
        )

    def agent(self, settings, context):
        return Agent(settings, context)

    def actor(self, settings, task, networks):
        return Actor(networks["q"])


SETTINGS = {
    "algo": "released_algorithm:Keeper",
    "env": "toy_envs:Glide-v0",
    "max_episode_steps": 7,
    "envs_per_worker": 3,
    "steps": 601,
    "gamma": 0.9,
    "network": {"hidden": [8], "activation": "tanh"},
    "optimizer": {"name": "sgd", "lr": 0.02},
}

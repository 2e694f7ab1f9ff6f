"""What a blueprint's `check` is given."""

from __future__ import annotations

import contextlib

import numpy as np
from gymnasium.spaces import Discrete

from hogwild.envs.making.randomness import seeded_globals
from hogwild.envs.simulators import building
from hogwild.interfaces import Transitions
from hogwild.kernels import jit, masks
from hogwild.runtime.plan.plan import Plan


class PlanTrial:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def plug_in(self, setting: str) -> type:
        return self._plan.classes[setting]

    def random_steps(self, count: int) -> Transitions:
        task, rng, steps = self._plan.task, np.random.default_rng(0), []
        assert isinstance(task.action_space, Discrete)
        jit.load(["masks"] if task.mask_size else [])
        with seeded_globals(0), contextlib.closing(building.for_training(self._plan.make_env, 1)) as env:
            env.reset([0])
            for _ in range(count):
                draws = rng.random((1, task.action_space.n), np.float32)
                if task.mask_size:
                    masks.hide(env.observation, task.features, np.array(task.action_parts), -1, draws)
                env.transitions.action[:] = draws.argmax()
                _, ended = env.step()
                steps.append([part.copy() for part in env.transitions])
                if ended:
                    env.restart([0])
        return Transitions(*map(np.concatenate, zip(*steps, strict=True)))

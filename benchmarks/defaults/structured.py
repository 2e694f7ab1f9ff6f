"""Problems whose observations have a structure: an image with a vector, a list of jobs, a ball and a paddle."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from benchmarks.defaults.problems import Problem, Step


class Camera(Problem):
    """A bright square is left or right in a noisy image, and a vector holds a switch. The action has to name both."""

    steps = 10
    terminates = True
    observation_space = spaces.Dict(image=spaces.Box(0, 255, (36, 36, 3), np.uint8), vector=spaces.Box(-1, 1, (2,)))
    action_space = spaces.Discrete(4)

    def begin(self) -> None:
        self.side, self.switch = self.np_random.integers(2, size=2)

    def observe(self) -> Any:
        image = self.np_random.integers(60, 120, (36, 36, 3), np.uint8)
        image[12:24, 24 * self.side :][:, :12] = 255
        return {"image": image, "vector": np.float32([2 * self.switch - 1, 0])}

    def advance(self, action: Any) -> float:
        right = action == self.rule()
        self.begin()
        return float(right)

    def rule(self) -> Any:
        return int(2 * self.side + self.switch)


class JobShop(Problem):
    """Start one of the jobs that can start soonest: 8 jobs on 5 machines. A step costs the rise in a bound on the end.

    A job's row has its next task's time, its work left, its tasks left, the following machine's load, and its wait.
    """

    JOBS, MACHINES = 8, 5
    steps = JOBS * MACHINES
    terminates = True
    observation_space = spaces.Box(0, np.inf, (JOBS, 5), np.float32)
    action_space = spaces.Discrete(JOBS)

    def begin(self) -> None:
        random, count = self.np_random, self.MACHINES
        drawn = (
            (random.permutation(count).tolist(), random.integers(1, 100, count).tolist()) for _ in range(self.JOBS)
        )
        self.jobs = [list(zip(*each, strict=True)) for each in drawn]  # The tasks left, as (machine, time).
        self.job_free, self.machine_free = [0] * self.JOBS, [0] * count
        self.left = [sum(time for _, time in job) for job in self.jobs]
        self.load = [sum(time for job in self.jobs for on, time in job if on == machine) for machine in range(count)]
        self.bound = max(self.left + self.load)

    def observe(self) -> Any:
        starts = {j: max(self.job_free[j], self.machine_free[job[0][0]]) for j, job in enumerate(self.jobs) if job}
        self.now, self.rows = min(starts.values(), default=0), np.zeros((self.JOBS, 5), np.float32)
        for j, start in starts.items():
            job = self.jobs[j]
            self.rows[j] = job[0][1], self.left[j], len(job), self.load[job[1][0]] if job[1:] else 0, start - self.now
        return self.rows

    def action_masks(self) -> Any:
        return (self.rows[:, 4] == 0) & ((self.rows[:, 2] > 0) | (not any(self.jobs)))

    def advance(self, action: Any) -> float:
        machine, time = self.jobs[action].pop(0)
        self.job_free[action] = self.machine_free[machine] = self.now + time
        self.left[action] -= time
        self.load[machine] -= time
        ends = zip(self.job_free + self.machine_free, self.left + self.load, strict=True)
        before, self.bound = self.bound, max(map(sum, ends))
        return before - self.bound

    def rule(self) -> Any:
        """Take the job with the most work left."""
        return int(np.where(self.action_masks(), self.rows[:, 1], -1).argmax())


class Pong(Problem):
    """Keep a ball in play against a wall, for 1 a return. A miss costs 1, and ends the episode."""

    steps = 400
    observation_space = spaces.Box(-1, 1, (5,), np.float32)
    action_space = spaces.Discrete(3)
    REACH, SPEED = 0.08, 0.04

    def begin(self) -> None:
        self.paddle, self.x, self.y, self.dx, self.missed = 0.5, 0.9, self.np_random.uniform(), -0.04, False
        self.dy = self.np_random.uniform(-0.03, 0.03)

    def observe(self) -> Any:
        return np.float32([self.paddle, self.x, self.y, self.dx, self.dy])

    def advance(self, action: Any) -> float:
        self.paddle = min(max(self.paddle + self.SPEED * (int(action) - 1), 0), 1)
        self.x, self.y = min(max(self.x + self.dx, 0), 1), min(max(self.y + self.dy, 0), 1)
        self.dy *= -1 if self.y in (0, 1) else 1
        self.dx *= -1 if self.x in (0, 1) else 1
        if self.x:
            return 0.0
        self.missed, self.dy = abs(self.y - self.paddle) > self.REACH, self.np_random.uniform(-0.03, 0.03)
        return -1.0 if self.missed else 1.0

    def step(self, action: Any) -> Step:
        observation, reward, _, over, info = super().step(action)
        return observation, reward, self.missed, over, info

    def rule(self) -> Any:
        return 1 + int(np.sign(self.y - self.paddle))

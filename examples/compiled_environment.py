"""An environment written as functions that Numba compiles. Run this file, or from its folder:

hogwild --env compiled_environment:Catch-v0 --algo ppo --set env_kwargs.wind=0.2 --target-score 0.95
"""

import gymnasium as gym

import hogwild
from hogwild.envs.compiled import draws

BALL, HEIGHT, PADDLE = range(3)  # The state.
WIND = 0  # The only parameter.


def on_screen(x):
    return min(max(x, -1.0), 1.0)


class Catch(hogwild.CompiledEnv):
    """A ball falls for 20 steps in a gusty wind. The paddle goes left, stays or goes right, and a catch pays 1."""

    def __init__(self, wind=0.02):
        super().__init__(gym.spaces.Box(-2, 2, (2,)), gym.spaces.Discrete(3), state_size=3, parameters=[wind])

    @staticmethod
    def reset_state(state, parameters, random):
        state[BALL] = draws.uniform(random, -1, 1)
        state[HEIGHT] = 20
        state[PADDLE] = 0

    @staticmethod
    def step_state(state, action, parameters, random):
        state[BALL] = on_screen(state[BALL] + parameters[WIND] * draws.normal(random))
        state[PADDLE] = on_screen(state[PADDLE] + 0.1 * (action - 1))
        state[HEIGHT] -= 1
        landed = state[HEIGHT] == 0
        caught = landed and abs(state[BALL] - state[PADDLE]) < 0.2
        return 1.0 if caught else 0.0, landed

    @staticmethod
    def observe(state, parameters, out):
        out[0] = state[BALL] - state[PADDLE]
        out[1] = state[HEIGHT] / 20


if __name__ != "__main__":
    gym.register("Catch-v0", Catch, reward_threshold=0.95)
else:
    # By its module's name, so that `hogwild eval` can find it again.
    result = hogwild.train(algo="ppo", env="compiled_environment:Catch-v0", envs_per_worker=16, steps=2_000_000)
    print(f"{result.summary['status']}, with a score of {result.summary['eval_score']:.2f}")

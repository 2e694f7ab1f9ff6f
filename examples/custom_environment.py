"""An environment and a wrapper of your own. Run this file, or from its folder:

hogwild --env custom_environment:Thermostat-v0 --algo sac --set wrappers=custom_environment:Relative
"""

import gymnasium as gym
import numpy as np

import hogwild


class Thermostat(gym.Env):
    """Shows a room's temperature and the one that is wanted. A step pays 1 if they are within a degree."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None, leak=0.05):
        self.observation_space = gym.spaces.Box(0, 50, (2,))
        self.action_space = gym.spaces.Box(0, 2, (1,))  # The degrees that the heater adds.
        self.render_mode, self.leak = render_mode, leak

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room, self.wanted = self.np_random.uniform(17, 23, 2)
        return np.array([self.room, self.wanted], np.float32), {}

    def step(self, action):
        self.room += action[0] - self.leak * self.room
        reward = float(abs(self.room - self.wanted) < 1)
        return np.array([self.room, self.wanted], np.float32), reward, False, False, {}

    def render(self):
        picture = np.full((100, 60, 3), 255, np.uint8)
        picture[100 - round(2 * self.room) :, 20:40] = 200, 40, 40
        picture[100 - round(2 * self.wanted)] = 0
        return picture


class Relative(gym.ObservationWrapper):
    """Shows only how far off the room is, which is easier to learn from."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-50, 50, (1,))

    def observation(self, observation):
        return observation[:1] - observation[1:]


if __name__ != "__main__":
    gym.register("Thermostat-v0", Thermostat, max_episode_steps=50, reward_threshold=45)
else:
    # By its module's name, so that `hogwild eval` and `hogwild play` can find it again.
    result = hogwild.train(
        algo="sac", env="custom_environment:Thermostat-v0", wrappers="custom_environment:Relative", steps=50_000
    )
    print(f"{result.summary['status']}, with a score of {result.summary['eval_score']:.1f}")

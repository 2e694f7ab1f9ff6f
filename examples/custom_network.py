"""A torch module of your own before the algorithm's layers. Run this file, or from its folder:

hogwild --env CartPole-v1 --set network.module=custom_network:Residual --set network.module_kwargs.width=32
"""

from torch import nn

import hogwild


class Residual(nn.Module):
    """Turns a batch of observations into features."""

    def __init__(self, observation_space, width=64):
        super().__init__()
        self.first = nn.Linear(observation_space.shape[0], width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU())

    def forward(self, observations):
        features = self.first(observations)
        return features + self.block(features)


if __name__ == "__main__":
    network = {"module": Residual, "module_kwargs": {"width": 32}, "hidden": [64]}
    result = hogwild.train(env="CartPole-v1", network=network, target_score=50, steps=100_000)
    print(f"{result.summary['status']}, with a score of {result.summary['eval_score']:.1f}")

    policy = hogwild.load(result.path, module=Residual)
    action, _ = policy.predict([0, 0, 0, 0], deterministic=True)
    print(f"With the pole upright, it pushes {('left', 'right')[action]}.")

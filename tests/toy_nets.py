import torch
from torch import nn


class Awkward(nn.Module):
    """Has a random buffer, a frozen layer, tied weights, a lazy layer, an unused one and a weight with no axes."""

    def __init__(self, observation_space, Width=16):
        super().__init__()
        self.register_buffer("projection", torch.randn(observation_space.shape[0], Width))
        self.frozen, self.tied = nn.Linear(Width, Width).requires_grad_(False), nn.Linear(Width, Width)
        self.layers = nn.Sequential(self.frozen, self.tied, nn.LayerNorm(Width), nn.Tanh(), self.tied, nn.LazyLinear(8))
        self.unused, self.gain = nn.Linear(1, 1), nn.Parameter(torch.tensor(1.0))

    def forward(self, x):
        return self.gain * self.layers(x.mul_(2) @ self.projection)

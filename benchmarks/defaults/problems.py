"""Problems in the units that their owners would use. Each has a `rule` that is known to be good."""

from __future__ import annotations

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Step = tuple[Any, float, bool, bool, dict[str, Any]]


class Problem(gym.Env[Any, Any]):
    steps: int  # In an episode.
    terminates = False  # Whether the last of them is the task's own end, and not a time limit.

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.time = 0
        self.begin()
        return self.observe(), {}

    def step(self, action: Any) -> Step:
        reward = self.advance(action)
        self.time += 1
        over = self.time >= self.steps
        return self.observe(), float(reward), over and self.terminates, over and not self.terminates, {}

    def begin(self) -> None:
        raise NotImplementedError

    def observe(self) -> Any:
        raise NotImplementedError

    def advance(self, action: Any) -> float:
        """Take the action, and return its reward."""
        raise NotImplementedError

    def rule(self) -> Any:
        """Return a good action. It uses only what the observation shows."""
        raise NotImplementedError


class Battery(Problem):
    """Buy and sell up to 10,000 kWh an hour for four days. It sees its charge, the price in $/MWh and the hour."""

    steps = 96
    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = spaces.Box(-10_000, 10_000, (1,), np.float32)
    CAPACITY, EFFICIENCY = 40_000, 0.95

    def begin(self) -> None:
        self.charge = 0.0
        self.quote(0)

    def quote(self, hour: int) -> None:
        self.price = 80 - 50 * math.sin(2 * math.pi * hour / 24) + self.np_random.normal(0, 8)

    def observe(self) -> Any:
        return np.array([self.charge, self.price, self.time % 24])

    def advance(self, action: Any) -> float:
        stored = min(max(float(action[0]), -self.charge), self.CAPACITY - self.charge)
        self.charge += stored
        paid = self.price * (stored / self.EFFICIENCY if stored > 0 else stored * self.EFFICIENCY) / 1000
        self.quote(self.time + 1)
        return -paid

    def rule(self) -> Any:
        """Charge in the four cheapest hours, and sell in the four dearest."""
        hour = self.time % 24
        return np.array([10_000 * ((4 <= hour <= 7) - (16 <= hour <= 19))], np.float32)


class Queue(Problem):
    """Rent up to 5 servers a minute. It sees the waiting jobs and the arrival rate, and earns cents."""

    steps = 120
    observation_space = spaces.Box(0, np.iinfo(np.int32).max, (2,), np.int32)
    action_space = spaces.Discrete(6)
    SPEED, ROOM, FEE, RENT, DELAY = 250, 3000, 10, 1800, 1

    def begin(self) -> None:
        self.waiting = int(self.np_random.integers(500))
        self.rate = int(self.np_random.integers(200, 1000))

    def observe(self) -> Any:
        return np.array([self.waiting, self.rate], np.int32)

    def advance(self, action: Any) -> float:
        jobs = self.waiting + int(self.np_random.poisson(self.rate))
        served = min(jobs, self.SPEED * int(action))
        self.waiting = min(jobs - served, self.ROOM)
        self.rate = min(max(self.rate + int(self.np_random.normal(0, 50)), 200), 1000)
        return self.FEE * served - self.RENT * int(action) - self.DELAY * self.waiting

    def rule(self) -> Any:
        """Rent the servers that the expected jobs would nearly fill."""
        return min(5, (self.waiting + self.rate + 40) // self.SPEED)


class Reservoir(Problem):
    """Release up to 4 million m³ a day through a turbine. It sees the volume, the inflow and the price, and earns $."""

    steps = 100
    observation_space = spaces.Box(0, 1e12, (3,), np.float64)
    action_space = spaces.Box(0, 4e6, (1,), np.float32)
    CAPACITY = 1e7

    def begin(self) -> None:
        self.volume = self.np_random.uniform(0.5, 0.9) * self.CAPACITY
        self.forecast()

    def forecast(self) -> None:
        self.inflow = self.np_random.uniform(0.5e6, 2e6)
        self.price = self.np_random.uniform(0.02, 0.12)  # $/kWh

    def observe(self) -> Any:
        return np.array([self.volume, self.inflow, self.price])

    def advance(self, action: Any) -> float:
        released = min(float(action[0]), self.volume)
        kwh = 0.1 * released * (1 + (self.volume - released / 2) / self.CAPACITY)  # A full lake doubles the head.
        earned = self.price * kwh
        self.volume = min(self.volume - released + self.inflow, self.CAPACITY)
        self.forecast()
        return earned

    def rule(self) -> Any:
        """Spill nothing, and draw the lake down further the higher the price is."""
        kept = self.CAPACITY - self.inflow - 1.4e8 * max(0.0, self.price - 0.07)
        return np.clip([self.volume - kept], 0, 4e6).astype(np.float32)


class Price(Problem):
    """Price 3,000 seats, in dollars, over the 30 days before an event. It sees the seats, the days and the interest."""

    steps = 30
    observation_space = spaces.Box(0, np.inf, (3,), np.float32)
    action_space = spaces.Box(50, 800, (1,), np.float32)
    PATIENCE = 150  # The rise in price that cuts demand by a factor of e.

    def begin(self) -> None:
        self.seats = 3000
        self.visitors = float(np.exp(self.np_random.uniform(math.log(300), math.log(3000))))

    def observe(self) -> Any:
        return np.array([self.seats, self.steps - self.time, self.visitors], np.float32)

    def advance(self, action: Any) -> float:
        price = float(action[0])
        sold = min(self.seats, int(self.np_random.poisson(self.visitors * math.exp(-price / self.PATIENCE))))
        self.seats -= sold
        return price * sold

    def step(self, action: Any) -> Step:
        observation, reward, _, over, info = super().step(action)
        return observation, reward, over or not self.seats, False, info

    def rule(self) -> Any:
        """Take the price at which the seats would just sell out (Gallego and van Ryzin 1994)."""
        even = math.log(self.visitors * (self.steps - self.time) / self.seats)
        return np.array([min(800, self.PATIENCE * max(1, even))], np.float32)


class Warehouse(Problem):
    """Order up to 3 pallets a day of each of two goods. It sees the stock in units and the weekday, and earns $."""

    steps = 70
    observation_space = spaces.Dict(stock=spaces.Box(0, 1_000_000, (2,), np.int64), weekday=spaces.Discrete(7))
    action_space = spaces.MultiDiscrete([4, 4])
    PALLET, ROOM = 500, 5000
    DEMAND = np.outer([1, 1, 1, 1, 1.3, 1.6, 0.4], [700, 400])  # By weekday.
    PRICES, COSTS, STORAGE = np.array([20, 45]), np.array([12, 25]), np.array([1, 2.5])

    def begin(self) -> None:
        self.stock = self.np_random.integers(500, size=2)

    def observe(self) -> Any:
        return {"stock": self.stock.copy(), "weekday": self.time % 7}

    def advance(self, action: Any) -> float:
        bought = self.PALLET * np.asarray(action)
        stock = np.minimum(self.stock + bought, self.ROOM)
        sold = np.minimum(stock, (self.DEMAND[self.time % 7] * self.np_random.gamma(16, 1 / 16, 2)).astype(np.int64))
        self.stock = stock - sold
        return float(self.PRICES @ sold - self.COSTS @ bought - self.STORAGE @ self.stock)

    def rule(self) -> Any:
        """Order up to a third more than the day's mean demand."""
        return np.clip(np.rint((1.33 * self.DEMAND[self.time % 7] - self.stock) / self.PALLET), 0, 3).astype(np.int64)


class Currency(Problem):
    """Go short, stay out or go long for a tick. It sees the last five moves, and 0.6 of each carries on."""

    steps = 100
    terminates = True
    observation_space = spaces.Box(-np.inf, np.inf, (5,), np.float64)
    action_space = spaces.Discrete(3)

    def begin(self) -> None:
        self.moves = [0.0]
        for shock in self.np_random.normal(0, 1, self.steps + 5):
            self.moves.append(0.6 * self.moves[-1] + shock)

    def observe(self) -> Any:
        return np.array(self.moves[self.time : self.time + 5])

    def advance(self, action: Any) -> float:
        return (int(action) - 1) * self.moves[self.time + 5]

    def rule(self) -> Any:
        return 2 * int(self.moves[self.time + 4] > 0)


class Alarm(Problem):
    """A reading is 0 but for one step in 300. Then it is 2 or 3, and the action has to say which."""

    steps = 100
    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def begin(self) -> None:
        self.reading = float(self.np_random.integers(2, 4)) if self.np_random.random() < 1 / 300 else 0.0

    def observe(self) -> Any:
        return np.float32([self.reading])

    def advance(self, action: Any) -> float:
        right = self.reading > 0 and action == self.rule()
        self.begin()
        return float(right)

    def rule(self) -> Any:
        return int(self.reading == 3)


class Sensor(Problem):
    """Say the sign of a reading within ±1. One in 1,000 is missing, and reads −99,999."""

    steps = 20
    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def begin(self) -> None:
        self.reading = -99_999.0 if self.np_random.random() < 1e-3 else self.np_random.uniform(-1, 1)

    def observe(self) -> Any:
        return np.float32([self.reading])

    def advance(self, action: Any) -> float:
        right = action == self.rule()
        self.begin()
        return float(right)

    def rule(self) -> Any:
        return int(self.reading > 0)


class Valve(Problem):
    """Hold a drifting pressure at its set point. The valve moves it by up to 100, and about 1 is useful."""

    steps = 50
    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = spaces.Box(-100, 100, (1,), np.float32)

    def begin(self) -> None:
        self.error = self.np_random.normal()

    def observe(self) -> Any:
        return np.float32([self.error])

    def advance(self, action: Any) -> float:
        left = min(max(self.error + float(action[0]), -10), 10)
        self.error = left + self.np_random.normal(0, 0.5)
        return -abs(left)

    def rule(self) -> Any:
        return np.float32([-self.error])


class Savings(Problem):
    """Each day for 600, spend the capital's yield of 0.5% or add it to the capital. It sees both, and the day."""

    steps = 600
    terminates = True
    observation_space = spaces.Box(0, np.inf, (2,), np.float32)
    action_space = spaces.Discrete(2)
    YIELD = 0.005

    def begin(self) -> None:
        self.capital = self.np_random.uniform(800, 1200)

    def observe(self) -> Any:
        return np.float32([self.capital, self.time])

    def advance(self, action: Any) -> float:
        earned = self.YIELD * self.capital
        self.capital += earned * int(action)
        return earned * (1 - int(action))

    def rule(self) -> Any:
        """Save while the days that are left would pay it back."""
        return int((self.steps - self.time - 1) * self.YIELD > 1)


class Fishery(Problem):
    """Catch up to 2% of a stock a week for 1,000 weeks. It grows logistically, by at most 1% a week."""

    steps = 1000
    observation_space = spaces.Box(0, np.inf, (1,), np.float32)
    action_space = spaces.Box(0, 0.02, (1,), np.float32)
    CAPACITY, GROWTH = 50_000, 0.01

    def begin(self) -> None:
        self.tonnes = self.np_random.uniform(0.2, 0.5) * self.CAPACITY

    def observe(self) -> Any:
        return np.float32([self.tonnes])

    def advance(self, action: Any) -> float:
        caught = float(action[0]) * self.tonnes
        growth = self.GROWTH * self.np_random.uniform(0.5, 1.5) * (1 - self.tonnes / self.CAPACITY)
        self.tonnes += growth * self.tonnes - caught
        return caught

    def rule(self) -> Any:
        """Hold the stock at half the capacity, where it grows most."""
        return np.float32([min(max(1 - self.CAPACITY / 2 / self.tonnes, 0), 0.02)])


class Kiln(Problem):
    """Run gently for 1 an hour or hard for 2, which wears the lining. A worn one gives less, for up to 500 hours."""

    steps = 500
    terminates = True
    observation_space = spaces.Box(0, np.inf, (2,), np.float32)
    action_space = spaces.Discrete(2)
    WEAR = 0.005

    def begin(self) -> None:
        self.lining = self.np_random.uniform(0.8, 1)

    def observe(self) -> Any:
        return np.float32([self.lining, self.time])

    def advance(self, action: Any) -> float:
        output = self.lining * (1 + int(action))
        self.lining *= 1 - self.WEAR * int(action)
        return output

    def rule(self) -> Any:
        """Run hard once what the wear would cost in the hours that are left is less than the gain."""
        return int(self.steps - self.time < math.log(2) / self.WEAR)


for _problem in Problem.__subclasses__():
    gym.register(f"{_problem.__name__}-v0", _problem)

"""The `Parameters` and `Target` that algorithms are given: blocks of weights in shared memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from hogwild.config.settings import Settings
from hogwild.interfaces import Floats, GradientAt, Parameters
from hogwild.kernels.atomics import fetch_add
from hogwild.kernels.optimizers import blend
from hogwild.nets.backends import make_network, private_block
from hogwild.nets.layout import aligned
from hogwild.nets.optimizers import Optimizer
from hogwild.nets.precision import rounded_layers
from hogwild.nets.update_rules import GuardedRule
from hogwild.nets.whitening import Whitening
from hogwild.runtime.shared.arena import STALENESS_BINS, Arena, Counter
from hogwild.runtime.sync.probes import Probe

_UPDATES, _DROPPED = int(Counter.UPDATES), int(Counter.DROPPED)
_MOST_KEPT = 2**19  # Weights. A larger block does not stay in a core's cache, so a further copy of it saves nothing.
Arrays = Mapping[str, NDArray[Any]]


def is_mirrored(settings: Settings) -> bool:
    """Whether networks compute on copies of their weights, and so have to be told of changes."""
    return settings.device != "cpu"


class Update(NamedTuple):
    """A gradient on its way to the shared weights."""

    gradient: Floats
    read: Floats  # The weights that it was taken at.
    pulled: int  # Their version.
    counted: bool
    probed: bool
    gradient_at: GradientAt | None


class SharedParameters:
    """Hogwild (Niu et al. 2011): read the shared weights, compute, and add the step, all with no lock.

    The gradient is computed on a private copy. Weights that changed between the forward and the backward
    pass would give the gradient of no function at all.
    """

    def __init__(self, arena: Arena, arrays: Arrays, name: str, learner: int, owner: int | None = None) -> None:
        """`arrays` are the arena's, as this learner sees them. It steps with the `owner`'s optimizer, or its own."""
        block, settings = arena.plan.blueprint.blocks[name], arena.plan.settings
        assert block.optimizer, f"the block {name} declares no optimizer"
        self.shared = arrays[f"weights/{name}"]
        self._private, self._pulls = private_block(len(self.shared), settings.device), 0
        stamp = (lambda: self._pulls) if is_mirrored(settings) else None
        rounded = rounded_layers(settings, arena.plan.blueprint, name)
        self.network = make_network(settings.backend, block.shape, self._private, True, settings.device, stamp, rounded)
        owner = learner if owner is None else owner
        self._version_cell = arrays[f"version/{name}"]
        self.optimizer = Optimizer(block.optimizer, self.shared, arrays[f"optimizer/{name}"], owner, self._version_cell)
        self._whiten = Whitening(block.shape, block.optimizer.whiten) if block.optimizer.whiten else None
        self._warm_up = block.optimizer.warm_up
        self._own_steps = arrays[f"optimizer_steps/{name}"][owner].data
        self._version = self._version_cell.data
        self._counters, self._staleness = arena.counters[learner].data, arrays["staleness"][learner].data
        self._counted = block.counted
        self._max_staleness = math.inf if settings.max_staleness is None else settings.max_staleness
        self._watched = block.counted or settings.max_staleness is not None
        too_large = settings.pull_slack is None and len(self.shared) > _MOST_KEPT
        self._slack, self._stepped_to = 0 if too_large else settings.effective_pull_slack, 0
        self._as_stepped = aligned(len(self.shared) if self._slack else 0)
        make_rule, probes = arena.plan.make_rule, settings.probe_every and block.counted and not settings.at_barrier
        self._rule = GuardedRule(settings.update_rule, make_rule()) if make_rule else None
        self._probe = Probe(arena, name, learner, self.shared, self.network) if probes else None
        self._inspected = bool(self._rule or self._probe)
        self._gradient_at: GradientAt | None = None
        self.pull()

    @property
    def version(self) -> int:
        return self._version[0]

    def advance(self, steps: int, budget_used: float = 0.0) -> None:
        self.optimizer.advance(steps, budget_used)

    def pull(self) -> None:
        version, source = self._version[0], self.shared
        if self._stepped_to:
            if version - self._stepped_to <= self._slack:
                version, source = self._stepped_to, self._as_stepped
            self._stepped_to = 0
        self._pulled, self._pulls = version, self._pulls + 1
        blend(self._private, source, 1.0)

    @property
    def probed(self) -> bool:
        return self._probe is not None and self._probe.due

    def compare_with(self, gradient_at: GradientAt) -> None:
        self._gradient_at = gradient_at

    def apply(self, gradient: Floats, counted: bool = True) -> int | None:
        if self._inspected:
            number = self._land(self._in_flight(gradient, counted))
        # Only a limit needs a block's staleness if its updates are not counted.
        elif self._watched and not self._admit(self._version[0] - self._pulled, counted):
            return None
        else:
            number = self._step(gradient)
        if self._slack and number:  # The step has just brought every line into this core's cache, so this is cheap.
            self._stepped_to = number
            blend(self._as_stepped, self.shared, 1.0)
        self._pulled += number is not None  # Staleness counts only the updates of others.
        return number

    def leave(self) -> None:
        """Take note that this worker has made its last update."""

    def _in_flight(self, gradient: Floats, counted: bool) -> Update:
        gradient_at, self._gradient_at = self._gradient_at, None
        probed = self._probe is not None and self._probe.count()
        return Update(gradient, self._private, self._pulled, counted, probed, gradient_at)

    def _land(self, update: Update) -> int | None:
        """Apply an update by way of any rule and any probe."""
        gradient, staleness, probe = update.gradient, self._version[0] - update.pulled, self._probe
        stale = probe.before_step(gradient) if probe and update.probed else None
        factor = 1.0
        if self._rule and staleness <= self._max_staleness:
            factor = self._rule(gradient, update.read, self.shared, staleness)
        number = self._step(gradient, factor) if self._admit(staleness, update.counted, factor != 0) else None
        if probe and number:
            probe.tally()
        if probe and stale is not None:
            probe.after_step(stale, update.read, update.gradient_at)
        return number

    def _admit(self, staleness: int, counted: bool, wanted: bool = True) -> bool:
        """Count a gradient, and return whether it is `wanted` and fresh enough."""
        counted, admitted = counted and self._counted, wanted and staleness <= self._max_staleness
        self._staleness[staleness if staleness < STALENESS_BINS else -1] += counted
        self._counters[_UPDATES if admitted else _DROPPED] += counted
        return admitted

    def _step(self, gradient: Floats, factor: float = 1.0) -> int:
        count = self._own_steps[0] + 1
        self._own_steps[0] = count  # First, since the new version releases a barrier whose workers share this count.
        if self._whiten:
            gradient = self._whiten(gradient)
        if count < self._warm_up:
            factor *= count / self._warm_up
        if factor == 1:
            return self.optimizer.step(gradient, count)
        return self.optimizer.scaled_step(gradient, count, factor)


class PacedParameters(SharedParameters):
    """Announces each pull and apply just before it happens, to a profile's recorder or to a simulated clock."""

    def __init__(self, arena: Arena, name: str, learner: int, reach: Callable[[str], None]) -> None:
        self._reach, self._pull_event, self._apply_event = reach, f"pull {name}", f"apply {name}"
        super().__init__(arena, arena.arrays, name, learner)

    def pull(self) -> None:
        self._reach(self._pull_event)
        SharedParameters.pull(self)

    def apply(self, gradient: Floats, counted: bool = True) -> int | None:
        self._reach(self._apply_event)
        return SharedParameters.apply(self, gradient, counted)


class SharedTarget:
    def __init__(self, arena: Arena, arrays: Arrays, name: str) -> None:
        self._shared = arrays[f"weights/{name}"]
        shape, settings = arena.plan.blueprint.blocks[name].shape, arena.plan.settings
        self._moves = moves = arrays[f"moves/{name}"] if is_mirrored(settings) else None
        stamp = None if moves is None else lambda: int(moves[0])
        rounded = rounded_layers(settings, arena.plan.blueprint, name)
        self.network = make_network(settings.backend, shape, self._shared, False, settings.device, stamp, rounded)

    def polyak_update(self, parameters: Parameters, tau: float) -> None:
        blend(self._shared, parameters.shared, tau)
        if self._moves is not None:
            fetch_add(self._moves, 1)

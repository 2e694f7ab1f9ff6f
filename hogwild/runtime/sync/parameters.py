"""The `Parameters` and `Target` that algorithms are given: blocks of weights in shared memory."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hogwild.config.settings import Settings
from hogwild.interfaces import Floats, Parameters
from hogwild.kernels import staleness
from hogwild.kernels.atomics import fetch_add
from hogwild.kernels.cells import assign
from hogwild.kernels.optimizers import blend, count_step
from hogwild.kernels.staleness import DROPPED, NUMBER, PULLED, PULLS
from hogwild.nets.backends import make_network, private_block
from hogwild.nets.layout import aligned, input_weights
from hogwild.nets.optimizers import Optimizer
from hogwild.nets.precision import rounded_layers
from hogwild.nets.update_rules import GuardedRule
from hogwild.nets.whitening import Whitening
from hogwild.runtime.shared.arena import Arena, Counter
from hogwild.runtime.sync.probes import Probe, Sample
from hogwild.tape import cell_at, in_python, when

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
    sample: Sample | None  # If a probe is to measure it.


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
        self._private = private_block(len(self.shared), settings.device)
        self._ledger = ledger = np.zeros(staleness.CELLS, np.int64)
        self._pulled, self._number, self.dropped = (cell_at(ledger, each) for each in (PULLED, NUMBER, DROPPED))
        stamp = (lambda: int(ledger[PULLS])) if is_mirrored(settings) else None
        rounded = rounded_layers(settings, arena.plan.blueprint, name)
        self.network = make_network(settings.backend, block.shape, self._private, True, settings.device, stamp, rounded)
        owner, version = learner if owner is None else owner, arrays[f"version/{name}"]
        state = arrays[f"optimizer/{name}"]
        self.optimizer = Optimizer(block.optimizer, self.shared, state, owner, version, input_weights(block.shape))
        self._whiten = Whitening(block.shape, block.optimizer.whiten) if block.optimizer.whiten else None
        self._own_steps, self._version = cell_at(arrays[f"optimizer_steps/{name}"], owner, 0), cell_at(version, 0)
        self._tallies = arrays["staleness"][learner], arena.counters[learner, Counter.UPDATES : Counter.DROPPED + 1]
        self._counted = block.counted
        self._max_staleness = math.inf if settings.max_staleness is None else settings.max_staleness
        too_large = settings.pull_slack is None and len(self.shared) > _MOST_KEPT
        self._slack = 0 if too_large else settings.effective_pull_slack
        self._as_stepped = aligned(len(self.shared) if self._slack else 0)
        make_rule, probes = arena.plan.make_rule, settings.probe_every and block.counted and not settings.at_barrier
        self._rule = GuardedRule(settings.update_rule, make_rule()) if make_rule else None
        self._probe = Probe(arena, name, learner, self.shared, self._weights_at) if probes else None
        self.pull()

    @property
    def version(self) -> int:
        return int(self._version)

    def advance(self, steps: int, budget_used: float = 0.0) -> None:
        self.optimizer.advance(steps, budget_used)

    def pull(self) -> None:
        staleness.pull(self._private, self.shared, self._as_stepped, self._version, self._slack, self._ledger)

    def apply(self, gradient: Floats, counted: bool = True) -> int:
        if self._rule or self._probe:
            self._inspect(gradient, counted)
        else:
            when(self._admit(self._version, self._pulled, self._max_staleness, counted), self._step, gradient)
        return staleness.settle(self.shared, self._as_stepped, self._ledger)

    def probe_with(self, backpropagate: Callable[[], object], *batch: NDArray[Any]) -> None:
        if self._probe:
            self._probe.compare_with(backpropagate, batch)

    def leave(self) -> None:
        """Take note that this worker has made its last update."""

    def _admit(self, version: int, pulled: int, most: float, counted: bool) -> bool:
        """Count a gradient, and return whether it is at `most` so stale."""
        return staleness.admit(version, pulled, most, counted and self._counted, *self._tallies, self._ledger)

    def _step(self, gradient: Floats, factor: float = 1.0) -> None:
        # It is counted first, since the new version releases a barrier whose workers share this count.
        count = count_step(self._own_steps)
        assign(self._number, self.optimizer.step(self._whiten(gradient) if self._whiten else gradient, count, factor))

    @in_python
    def _inspect(self, gradient: Floats, counted: bool) -> None:
        self._land(self._in_flight(gradient, counted))

    def _in_flight(self, gradient: Floats, counted: bool) -> Update:
        return Update(gradient, self._private, int(self._pulled), counted, self._probe.count() if self._probe else None)

    def _land(self, update: Update) -> None:
        """Apply an update by way of any rule and any probe."""
        version = self.version  # It is read once, so that the rule and the counts see the same staleness.
        gradient, late, probe = update.gradient, version - update.pulled, self._probe
        stale = probe.before_step(gradient) if probe and update.sample else None
        factor = 1.0
        if self._rule and late <= self._max_staleness:
            factor = self._rule(gradient, update.read, self.shared, late)
        if self._admit(version, update.pulled, self._max_staleness if factor else -1, update.counted):
            self._step(gradient, factor)
            if probe:
                probe.tally()
        if probe and update.sample and stale is not None:
            probe.after_step(stale, update.read, update.sample)

    @contextlib.contextmanager
    def _weights_at(self, weights: Floats) -> Iterator[Floats]:
        """Have the network compute with other weights for a while, and give the array of its gradient."""
        kept, self._private[:] = self._private.copy(), weights
        self._ledger[PULLS] += 1
        yield self.network.gradient
        self._private[:] = kept
        self._ledger[PULLS] += 1


class PacedParameters(SharedParameters):
    """Announces each pull and apply just before it happens, to a profile's recorder or to a simulated clock."""

    def __init__(self, arena: Arena, name: str, learner: int, announce: Callable[[str], None]) -> None:
        self._announce, self._pull_event, self._apply_event = announce, f"pull {name}", f"apply {name}"
        super().__init__(arena, arena.arrays, name, learner)

    def pull(self) -> None:
        self._announce(self._pull_event)
        SharedParameters.pull(self)

    def apply(self, gradient: Floats, counted: bool = True) -> int:
        self._announce(self._apply_event)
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

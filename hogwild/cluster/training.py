"""Turning the plan of a run into one for several nodes."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator

from hogwild.cluster import connection, inventory, member
from hogwild.cluster.exchanger import Exchanger
from hogwild.cluster.topology import HubTopology
from hogwild.errors import InputError
from hogwild.runtime.plan.plan import Plan


def _check(plan: Plan) -> None:
    settings = plan.settings
    conflicts = {
        "serial is for one process. Leave it out": settings.serial,
        f"sync={settings.sync} would hold only inside each node. Use hogwild": settings.sync != "hogwild",
        "eval.stop_clock cannot pause other machines. Set it to false": settings.eval.stop_clock,
        "it reserves no GPU. Set device to cpu": settings.device != "cpu",
    }
    for conflict in filter(conflicts.get, conflicts):
        raise InputError(f"This run cannot use --ray: {conflict}.")
    member.plan_for(plan, 0)


@contextlib.contextmanager
def spread(address: str, plan: Plan, replan: Callable[[int], Plan] | None = None) -> Iterator[Plan]:
    """The plan for the hub. `replan` makes it again for nodes with so many cores, which the default workers follow."""
    _check(plan)
    nodes = plan.settings.nodes
    with contextlib.ExitStack() as stack:
        ray, cluster = stack.enter_context(connection.opened(address))
        counts = sorted((kind.cores for kind in inventory.NodeInventory(ray).checked().values()), reverse=True)
        if address == connection.LOCAL:  # Its one node is shared out.
            cores, strategy = counts[0] // nodes or counts[0] / (nodes + 1), "PACK"
            if plan.settings.pin and nodes > 1:
                raise InputError("pin would put every node of --ray local on the same cores. Set it to false.")
        elif len(counts) < nodes:
            raise InputError(f"The run needs {nodes} node{'s' * (nodes > 1)} with cores, and Ray has {len(counts)}.")
        else:
            cores, strategy = counts[nodes - 1], "STRICT_SPREAD"
            stack.close()  # Ray ends a driver that loses its head, and this process has a run to save.
        if replan:
            _check(plan := replan(max(1, int(cores))))
        each = {"CPU": cores if plan.settings.pin else min(cores, len(plan.learners))}
        exchanger = functools.partial(Exchanger, cluster, {"bundles": [each] * nodes, "strategy": strategy})
        yield dataclasses.replace(plan, topology=HubTopology(exchanger))

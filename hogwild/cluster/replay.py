"""Rows of replay on their way from a node to the hub, which saves them, and from there to a node that joins."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from hogwild.buffers.storage import SAVED, Piece, StoredRing, rows_in
from hogwild.runtime.shared import state
from hogwild.runtime.shared.arena import Arena

Pieces = dict[tuple[str, int], Piece]  # By the replay's name and the ring's rank.
_MOST_BYTES = 2**26  # Of each replay, in one message, which holds up the exchanges of weights.


def _rings(arena: Arena) -> Iterator[tuple[tuple[str, int], StoredRing, int]]:
    """Also yield how many of each ring's rows a message may have."""
    for name, rings in state.replays(arena).items():
        for rank, ring in enumerate(rings):
            yield (name, rank), ring, max(1, _MOST_BYTES // (len(rings) * ring.row_bytes))


def _piece(ring: StoredRing, first: int, end: int) -> Piece:
    piece = ring.copy(first, end)
    return piece | ring.priorities(end - rows_in(piece), end)


def unsent(arena: Arena) -> Pieces:
    """Return a node's rows since the last call. If they are too many, it is the newest."""
    pieces = {}
    for key, ring, most in _rings(arena):
        end = ring.added
        pieces[key], ring.counts[SAVED] = _piece(ring, max(int(ring.counts[SAVED]), end - most), end), end
    return pieces


def mark_as_sent(arena: Arena) -> None:
    for _, ring, _ in _rings(arena):
        ring.counts[SAVED] = ring.added


def share(arena: Arena, slot: int) -> Pieces:
    """Return one node's part of the hub's newest rows."""
    pieces, nodes = {}, arena.plan.settings.nodes
    for key, ring, most in _rings(arena):
        count = min(ring.added, ring.capacity, nodes * most)
        pieces[key] = _piece(ring, *(ring.added - count * part // nodes for part in (slot + 1, slot)))
    return pieces


def add(arena: Arena, pieces: Pieces) -> None:
    for key, ring, _ in _rings(arena) if pieces else ():
        ring.append(pieces[key], np.arange(rows_in(pieces[key])))

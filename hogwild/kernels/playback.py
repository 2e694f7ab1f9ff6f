"""Playing a tape, which `hogwild.tape` records.

An instruction is its kind, where the next one begins, and then its operands. Cells are addressed as `thunks` has it.
"""

from __future__ import annotations

from typing import Any

from numba.core import types
from numba.extending import intrinsic

from hogwild.kernels import thunks
from hogwild.kernels.jit import Ints, kernel

CALL = 0  # A thunk's address, and its words.
BRANCH = 1  # A cell, and where to go unless that is above 0.
PYTHON = 2  # It returns to the caller, with where to go on.
END = 3


def _type_call(typing: Any, code: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])
        thunk = builder.inttoptr(builder.load(place), thunks.THUNK.as_pointer())
        failed = builder.call(thunk, [builder.gep(place, [thunks.WORD(1)])])
        with builder.if_then(builder.icmp_signed("!=", failed, failed.type(0)), likely=False):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(code, types.int64), emit


def _type_read(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return thunks.read_cell(context, builder, arguments[0], types.float64)

    return types.float64(types.int64), emit


_call, _read = intrinsic(_type_call), intrinsic(_type_read)


@kernel("ints int")
def play(code: Ints, position: int) -> int:
    """Follow the instructions from `position`. Return where the next PYTHON one begins, or −1 at the END."""
    while True:
        kind = code[position]
        if kind == CALL:
            _call(code, position + 2)
            position = code[position + 1]
        elif kind == BRANCH:
            position = code[position + 1] if _read(code[position + 2]) > 0 else code[position + 3]
        else:
            return position if kind == PYTHON else -1
